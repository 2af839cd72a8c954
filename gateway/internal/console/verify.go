package console

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
)

// joinPatience is how long an approval waits for its device, which asks once a second.
const joinPatience = 3 * time.Second

// joining is a code that the visitor has typed. It travels sealed for their session, so that no one else's link can carry one.
type joining struct {
	Code, Name, Fingerprint string
}

const joiningField = "request"

// verification is a step of adding a device: the code is typed, the device is shown, and it joins or does not.
type verification struct {
	Origin string
	joining
	enrol.Join
	// Asking is set while the device awaits a verdict, and Joined once it is enrolled.
	Asking *adminapi.Enrolment
	Joined *adminapi.Device
}

func openJoining(v *visit) (request joining) {
	_ = json.Unmarshal([]byte(v.session.Open(joiningField, v.URL.Query().Get(joiningField))), &request) // Without one, the page asks for a code.
	return request
}

func (c *console) verify(v *visit) (page, error) {
	shown, err := c.progressOf(v, openJoining(v))
	if err == nil && shown.Found && !shown.Denied && shown.ApprovedBy == "" {
		shown.Asking = &adminapi.Enrolment{}
		*shown.Asking, err = invoke(c, v, adminapi.GetEnrolment, adminapi.EnrolmentRef{Code: shown.Code})
	}
	return page{"verify", "Add a device", shown}, err
}

func (c *console) progressOf(v *visit, request joining) (shown verification, err error) {
	if shown = (verification{Origin: c.Auth.Origin(), joining: request}); request.Code == "" {
		return shown, nil
	}
	if shown.Join, err = c.API.Fleet.Enrolment.Progress(v.Context(), request.Code); err != nil || shown.Found {
		return shown, err
	}
	if d, err := invoke(c, v, adminapi.GetDevice, adminapi.DeviceRef{Name: request.Name}); err == nil && d.Fingerprint == request.Fingerprint && d.Status != revoked {
		shown.Joined = &d
	}
	return shown, nil
}

func (c *console) answerJoin(v *visit) (next string, _ notice, _ error) {
	verdict, request := v.PostFormValue("verdict"), openJoining(v)
	if verdict == "" {
		request.Code = v.PostFormValue("code")
		asking, err := invoke(c, v, adminapi.GetEnrolment, adminapi.EnrolmentRef{Code: request.Code})
		if err != nil {
			return VerifyPath, notice{}, err
		}
		request.Name, request.Fingerprint = asking.Name, asking.Fingerprint
		encoded, err := json.Marshal(request)
		return VerifyPath + "?" + joiningField + "=" + v.session.Seal(joiningField, string(encoded)), notice{}, err
	}
	now, err := c.progressOf(v, request)
	switch {
	case request.Code == "":
		return VerifyPath, notice{}, errors.New("you have signed in again since you typed the code, so nothing was changed: type it again")
	case err != nil || !now.Found || now.Denied || now.ApprovedBy != "": // The page says what has become of it.
	case verdict == "approved":
		if _, err = invoke(c, v, adminapi.ApproveEnrolment, adminapi.EnrolmentGrant{Code: request.Code}); err == nil {
			c.await(v, joinPatience, func() bool {
				now, err := c.progressOf(v, request)
				return err != nil || !now.Found
			})
		}
	default:
		_, err = invoke(c, v, adminapi.DenyEnrolment, adminapi.EnrolmentRef{Code: request.Code})
	}
	return "", notice{}, err
}
