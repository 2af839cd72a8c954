package conform

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// payload is text for a model to read. Any other value that a server puts there is shown as its JSON.
var payload = leaf(func(v jsontext.Value) jsontext.Value {
	switch v.Kind() {
	case '"':
		return v
	case 'n', 0:
		return nil
	default:
		return mcpwire.Quote(string(v))
	}
})

var (
	textContents = object(needed("uri", text), optional("mimeType", text), defaulted("text", payload, mcpwire.Quote("")), optional("blob", binary), meta)
	blobContents = object(needed("uri", text), optional("mimeType", text), needed("blob", binary), optional("text", payload), meta)
	media        = object(needed("data", binary), field{"mimeType", text, mediaType}, annotations, meta)

	blocks = map[string]shape{
		"text":          object(defaulted("text", payload, mcpwire.Quote("")), annotations, meta),
		"image":         media,
		"audio":         media,
		"resource":      object(needed("resource", contents), annotations, meta),
		"resource_link": resource,
	}
)

// contents is the shape of what a resource holds. It tries text first, since looking for a blob would pass all of a text.
func contents(data []byte, r *Report) (jsontext.Value, int) {
	mark := r.mark()
	if fitted, length := textOnly(data, r); fitted != nil {
		return fitted, length
	}
	r.rewind(mark)
	if saysNothing(r.outline().Get(data, "blob")) {
		return textContents(data, r)
	}
	return blobContents(data, r)
}

var textOnly = object(needed("uri", text), optional("mimeType", text), needed("text", payload), meta)

// block is the shape of one piece of content. One that no client would take is shown as text, so nothing is lost.
func block(data []byte, r *Report) (jsontext.Value, int) {
	mark := r.mark()
	if known := blocks[mcpwire.String(r.outline().Get(data, "type"))]; known != nil {
		if fitted, length := known(data, r); fitted != nil {
			return fitted, length
		}
	}
	value := jsontext.Value(data[:mcpwire.Len(data)])
	if value.Kind() == 'n' || value == nil {
		return nil, len(value)
	}
	r.say(mark, "", "had a part that is not valid content, which is shown as text")
	if said := mcpwire.Get(value, "text"); said.Kind() == '"' && mcpwire.Get(value, "type") == nil {
		return textBlock(said), len(value)
	}
	return textBlock(value), len(value)
}

func textBlock(value jsontext.Value) jsontext.Value {
	return mcpwire.Object(mcpwire.Member{Name: "type", Value: mcpwire.Quote("text")}, mcpwire.Member{Name: "text", Value: payload.fit(value, nil)})
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/", "\n", "", "\r", "", " ", "")

// binary is the shape of base64, which may have come as a data URL or in the alphabet of URLs.
var binary = leaf(func(v jsontext.Value) jsontext.Value {
	if v.Kind() != '"' {
		return nil
	}
	if isBase64(v[1 : len(v)-1]) {
		return v
	}
	encoded := mcpwire.String(v)
	if isBase64([]byte(strings.NewReplacer("\n", "", "\r", "").Replace(encoded))) {
		return v // PHP and C# escape some of the alphabet, and MIME breaks lines.
	}
	if _, data, isURL := strings.Cut(encoded, ";base64,"); isURL {
		encoded = data
	}
	if encoded = standardAlphabet.Replace(encoded); !isBase64([]byte(encoded)) {
		return nil
	}
	return mcpwire.Quote(encoded)
})

func isBase64(encoded []byte) bool {
	if len(encoded)%4 == 0 {
		encoded = bytes.TrimSuffix(bytes.TrimSuffix(encoded, []byte("=")), []byte("="))
	}
	var decoded [3 << 8]byte
	for ; len(encoded) > 0; encoded = encoded[min(len(encoded), 4<<8):] {
		if _, err := base64.RawStdEncoding.Decode(decoded[:], encoded[:min(len(encoded), 4<<8)]); err != nil {
			return false
		}
	}
	return true
}

// mediaType is what an image or a sound says of itself, in another member or in its first bytes.
func mediaType(block jsontext.Value) jsontext.Value {
	if said := alias(text, "mime_type", "mimetype", "mediaType")(block); said != nil {
		return said
	}
	encoded := mcpwire.String(binary.fit(mcpwire.Get(block, "data"), nil))
	start, _ := base64.StdEncoding.DecodeString(encoded[:min(len(encoded), 64)]) // What was decoded before an error serves.
	return mcpwire.Quote(http.DetectContentType(start))
}
