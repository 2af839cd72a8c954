package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const maxDevicesShown = 200

type deviceList struct {
	Search, Origin string
	Devices        []adminapi.Device
	// More counts the matches that are not shown.
	More int
}

func (c *console) enrolled(v *visit) ([]adminapi.Device, error) {
	devices, err := invoke(c, v, adminapi.ListDevices, adminapi.UserRef{})
	return slices.DeleteFunc(devices, func(device adminapi.Device) bool { return device.Status == "revoked" }), err
}

func (c *console) devices(v *visit) (page, error) {
	devices, err := c.enrolled(v)
	shown := deviceList{Search: v.FormValue("search"), Origin: c.Auth.Origin()}
	devices = slices.DeleteFunc(devices, func(device adminapi.Device) bool {
		words := strings.Join(slices.Concat([]string{device.Name, device.Owner, device.Status}, device.Pools, device.Tags), "\n")
		return !strings.Contains(strings.ToLower(words), strings.ToLower(shown.Search))
	})
	shown.Devices, shown.More = devices[:min(len(devices), maxDevicesShown)], max(0, len(devices)-maxDevicesShown)
	return page{"devices", "Devices", shown}, err
}

// verification is a step of approving a device: the code is typed, the device is shown, and it is decided.
type verification struct {
	Origin, Code, Problem, Verdict string
	Device                         *adminapi.Enrolment
}

// verify reads the code only from a posted form, so that no link can carry one.
func (c *console) verify(v *visit) (page, error) {
	shown := verification{Origin: c.Auth.Origin()}
	if v.Method == http.MethodPost {
		shown.Code, shown.Verdict = v.PostFormValue("code"), v.PostFormValue("verdict")
		var device adminapi.Enrolment
		var err error
		switch shown.Verdict {
		case "approved":
			device, err = invoke(c, v, adminapi.ApproveEnrolment, adminapi.EnrolmentGrant{Code: shown.Code})
		case "denied":
			device, err = invoke(c, v, adminapi.DenyEnrolment, adminapi.EnrolmentRef{Code: shown.Code})
		default:
			shown.Verdict = ""
			device, err = invoke(c, v, adminapi.GetEnrolment, adminapi.EnrolmentRef{Code: shown.Code})
		}
		if err != nil {
			shown.Problem = err.Error()
		} else {
			shown.Device = &device
		}
	}
	return page{"verify", "Add a device", shown}, nil
}
