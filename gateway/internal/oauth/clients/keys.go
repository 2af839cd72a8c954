package clients

import (
	"crypto/rsa"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxKeySetBytes = 32 << 10
	maxKeys        = 16
)

var errPrivateKey = errors.New("it holds a private or shared key")

// parseKeySet returns the public signing keys of a JWK set, and passes over those of kinds that it does not know.
func parseKeySet(body []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(body, &set) != nil {
		return nil, errors.New("it is not a JWK set")
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil {
			continue
		}
		if !key.IsPublic() {
			return nil, errPrivateKey
		}
		if key.Use != "enc" && isSoundKey(key) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("it must hold 1 to %d public signing keys, with 2048 to 8192 bits if they are RSA", maxKeys)
	}
	return keys, nil
}

// isSoundKey leaves out an RSA key that is weak, or so large that checking a signature would keep the gateway busy.
func isSoundKey(key jose.JSONWebKey) bool {
	public, isRSA := key.Key.(*rsa.PublicKey)
	return !isRSA || public.N.BitLen() >= 2048 && public.N.BitLen() <= 8192
}
