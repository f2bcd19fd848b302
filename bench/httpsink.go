package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync"

	"github.com/pluglane/pluglane/bench/rig"
)

// Bento sends as many requests side by side as Pluglane does by default, whatever their keys.
const bentoClient = `{
  "http": {"enabled": false}, "metrics": {"none": {}}, "logger": {"level": "WARN"},
  "input": {"file": {"paths": [%q], "scanner": {"lines": {}}}},
  "pipeline": {"threads": 1, "processors": [{"wasm": {"module_path": %q, "function": "process"}}]},
  "output": {"http_client": {"url": %q, "verb": "POST", "max_in_flight": 32}}
}`

// httpSink posts each line of a file to a receiver in this process.
func httpSink(r *rig.Rig) ([]rig.Contender, error) {
	in, err := fileJob{events: rig.Events{Count: 200_000, Keys: usual.Keys, Size: usual.Size}, job: rig.Job{Upper: true}}.input(r, "in")
	var mu sync.Mutex
	var got rig.Digest
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // one that is cut short fails the check
		mu.Lock()
		defer mu.Unlock()
		got.Add(body)
	}))
	r.Cleanup(receiver.Close)
	measure := func(command *exec.Cmd) (rig.Result, error) {
		result, err := rig.Run(command)
		mu.Lock()
		defer mu.Unlock()
		result.Messages, err = in.events.Count, cmp.Or(err, got.Check(in.want))
		got = rig.Digest{}
		return result, err
	}
	pluglane := func() (rig.Result, error) {
		file, err := r.WriteFile("exchange.toml", fileTemplate, r.Example("upper"), r.Example("balance"), "",
			fmt.Sprintf("from = { type = \"file\", path = %q }\nhandler = \"upper\"\nto = { type = \"http\", url = %q }", in.path, receiver.URL))
		if err != nil {
			return rig.Result{}, err
		}
		return measure(r.HostCommand(file))
	}
	bento := func() (rig.Result, error) {
		file, writeErr := r.WriteFile("bento.yaml", bentoClient, in.path, r.Example("upper-bento"), receiver.URL)
		command, err := r.BentoCommand(file)
		if err := cmp.Or(err, writeErr); err != nil {
			return rig.Result{}, err
		}
		return allowDisorder(measure(command))
	}
	return []rig.Contender{{Name: "Pluglane", Run: pluglane}, {Name: "Bento", Target: 2, Run: bento}}, err
}
