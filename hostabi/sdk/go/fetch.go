//go:build wasip1

package pluglane

import "errors"

// A Request is an HTTP request. The module's allow_hosts must list its host.
type Request struct {
	URL     string
	Method  string // GET if empty
	Headers map[string]string
	Body    []byte
}

// A Response is an HTTP answer. Until the next fetch, its headers are at the selector
// response.header.NAME.
type Response struct {
	Status int
	Body   []byte // lives as long as what [Get] returns
}

// Fetch makes a request, which a failed attempt cannot undo. The error says why there was no answer.
func Fetch(request Request) (Response, error) {
	SetText("fetch.url", request.URL)
	if request.Method != "" {
		SetText("fetch.method", request.Method)
	}
	for name, value := range request.Headers {
		SetText("fetch.header."+name, value)
	}
	if len(request.Body) > 0 {
		Set("fetch.body", request.Body)
	}
	status := hostFetch()
	if status < 0 {
		return Response{}, errors.New(TextOr("response.error", "no answer"))
	}
	body, _ := Get("response.body")
	return Response{Status: int(status), Body: body}, nil
}
