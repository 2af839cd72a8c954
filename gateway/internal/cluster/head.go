package cluster

import (
	"encoding/binary"
	"errors"
	"net/http"
	"strconv"
)

// The head of a request or response is its fixed fields, then header names and values, then an empty name. Each comes
// after its length, so bytes that are not UTF-8 pass unchanged.

var errMalformed = errors.New("another gateway sent a malformed message")

func appendText(out []byte, text string) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

func cutText(data []byte) (text string, rest []byte, err error) {
	length, width := binary.Uvarint(data)
	if width <= 0 || length > uint64(len(data)-width) {
		return "", nil, errMalformed
	}
	return string(data[width:][:length]), data[width:][length:], nil
}

func appendHead(out []byte, header http.Header, fields ...string) []byte {
	for _, field := range fields {
		out = appendText(out, field)
	}
	for name, values := range header {
		for _, value := range values {
			out = appendText(appendText(out, name), value)
		}
	}
	return appendText(out, "")
}

func cutHead(data []byte, fields ...*string) (header http.Header, rest []byte, err error) {
	for _, field := range fields {
		if *field, data, err = cutText(data); err != nil {
			return nil, nil, err
		}
	}
	header = http.Header{}
	for {
		var name, value string
		if name, data, err = cutText(data); err != nil || name == "" {
			return header, data, err
		}
		if value, data, err = cutText(data); err != nil {
			return nil, nil, err
		}
		header[name] = append(header[name], value)
	}
}

func cutResponseHead(data []byte) (status int, header http.Header, rest []byte, err error) {
	var digits string
	header, rest, err = cutHead(data, &digits)
	if status, _ = strconv.Atoi(digits); status < 200 || status > 999 {
		err = errMalformed
	}
	return status, header, rest, err
}
