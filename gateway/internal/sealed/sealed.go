// Package sealed encrypts a value under a random secret that someone else keeps, such as a cookie or a token. The
// gateway can then use the value while that secret is presented, and neither its database nor a backup gives it away.
package sealed

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
)

// Text is a sealed string.
type Text []byte

// Seal encrypts plain. The secret must be random: it is not stretched.
func Seal(secret, plain string) Text { return cipherOf(secret).Seal(nil, nil, []byte(plain), nil) }

// Open fails unless secret is the one that sealed the text.
func (t Text) Open(secret string) (string, error) {
	plain, err := cipherOf(secret).Open(nil, nil, t, nil)
	return string(plain), err
}

// cipherOf ignores errors that only another size of key could cause.
func cipherOf(secret string) cipher.AEAD {
	key, _ := hkdf.Key(sha256.New, []byte(secret), nil, "fentaris sealed text", 32)
	block, _ := aes.NewCipher(key)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
