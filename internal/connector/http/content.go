package http

import (
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

const (
	jsonType   = "application/json"
	ndjsonType = "application/x-ndjson"
	formType   = "application/x-www-form-urlencoded"
)

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

func isJSONType(media string) bool { return media == jsonType || strings.HasSuffix(media, "+json") }

func isLinesType(media string) bool {
	switch media {
	case ndjsonType, "application/ndjson", "application/jsonl", "application/x-jsonlines", "application/jsonlines":
		return true
	}
	return false
}

// codingOf returns the content_encoding, if it is one that HTTP knows. Others, such as json, leave the
// body readable as its type.
func codingOf(message *plugs.Message) string {
	switch coding := strings.ToLower(string(message.Field(plugs.KindContentEncoding))); coding {
	case "gzip", "deflate", "br", "zstd":
		return coding
	}
	return ""
}

// typeOf returns the Content-Type to send a message under. That is its own, unless it has none or a plug
// has replaced a JSON body with something else.
func typeOf(message *plugs.Message) string {
	declared := string(message.Field(plugs.KindContentType))
	usable := declared != "" && httpguts.ValidHeaderFieldValue(declared)
	switch {
	case usable && (!isJSONType(mediaType(declared)) || codingOf(message) != "" || connector.HoldsJSON(*message)):
		return declared
	case connector.HoldsJSON(*message):
		return jsonType
	case utf8.Valid(message.Body()):
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}

// eachHeader visits the headers that go with a message's body: its type, its coding and those of its own
// that passes lets through.
func eachHeader(message *plugs.Message, passes func(name string, value []byte) bool, visit func(name, value string)) {
	visit("Content-Type", typeOf(message))
	if coding := codingOf(message); coding != "" {
		visit("Content-Encoding", coding)
	}
	for label := range message.Labels() {
		if label.Kind != plugs.KindHeader {
			continue
		}
		if name := http.CanonicalHeaderKey(string(label.Name)); !transportHeaders[name] && passes(name, label.Value) {
			visit(name, string(label.Value))
		}
	}
}

func validHeader(name, value string) bool {
	return httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value)
}
