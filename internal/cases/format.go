// Package cases runs the test cases of a TOML file through the real engine, on a virtual clock, with its
// sources, sinks, store and network replaced.
package cases

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/pluglane/pluglane/internal/settings"
	"github.com/pluglane/pluglane/plugs"
)

// A File is a whole NAME.test.toml.
type File struct {
	Env   map[string]Text `toml:"env" doc:"Environment variables for ${NAME} in the file under test."`
	Cases []Case          `toml:"case" required:"true" doc:"Each [[case]] starts on empty state, at 2030-01-01T00:00:00Z."`
}

// A Case is a [[case]] table.
type Case struct {
	Name        string        `toml:"name" required:"true" doc:"What the case shows."`
	Route       string        `toml:"route" doc:"The route that gets the inputs. It can be left out if only one route has a source."`
	State       State         `toml:"state" doc:"The state to start with, by module, key and name."`
	ExpectState State         `toml:"expect_state" doc:"All that the keys named here must hold at the end, by module, key and name."`
	Wait        time.Duration `toml:"wait" zero:"true" doc:"The time that passes after the last input, in which timers fire."`
	Inputs      []Input       `toml:"input" required:"true" doc:"The messages to send. Each waits for the outcome of the one before."`
	Outputs     []Output      `toml:"output" doc:"Every message that must come out, in order."`
	Failures    []Failure     `toml:"failure" doc:"Every failure that is not an input's own: of a timer's call, or in a route that this one feeds."`
	HTTP        []Exchange    `toml:"http" doc:"The HTTP requests that modules must make, and the answers."`
}

// State is values by module, key and name.
type State map[string]map[string]map[string]Text

// Text is a string, for which a number may be written too.
type Text string

// UnmarshalText takes any text.
func (t *Text) UnmarshalText(text []byte) error {
	*t = Text(text)
	return nil
}

// A Body is the three ways to write one.
type Body struct {
	Text   *string `toml:"body" doc:"The body."`
	Base64 *string `toml:"body_base64" doc:"The body in Base64, for one that is not text."`
	File   *string `toml:"body_file" path:"true" doc:"A file that holds the body."`

	bytes []byte
	given bool
}

// Validate reads the body.
func (b *Body) Validate() (err error) {
	switch ways := slices.DeleteFunc([]*string{b.Text, b.Base64, b.File}, func(way *string) bool { return way == nil }); {
	case len(ways) > 1:
		return errors.New("has more than one of body, body_base64 and body_file")
	case b.Text != nil:
		b.bytes = []byte(*b.Text)
	case b.Base64 != nil:
		if b.bytes, err = base64.StdEncoding.DecodeString(*b.Base64); err != nil {
			return fmt.Errorf("body_base64: %w", err)
		}
	case b.File != nil:
		if b.bytes, err = os.ReadFile(*b.File); err != nil {
			return fmt.Errorf("body_file: %w", err)
		}
	default:
		return nil
	}
	b.given = true
	return nil
}

// An Input is a [[case.input]] table.
type Input struct {
	Body
	Headers map[string]Text `toml:"headers" doc:"Its headers."`
	Fields  map[string]Text `toml:"fields" doc:"Its fields, such as message_id."`
	Query   map[string]Text `toml:"query" doc:"What query.NAME selects."`
	Path    map[string]Text `toml:"path" doc:"What path.NAME selects."`
	Broker  map[string]Text `toml:"broker" doc:"What broker.NAME selects."`
	After   time.Duration   `toml:"after" zero:"true" doc:"The time that passes before it is sent."`
	Outcome string          `toml:"outcome" default:"delivered" enum:"delivered,dropped,duplicate,failed" doc:"How it must end."`
	Error   string          `toml:"error" doc:"Text that the reason for its failure must contain."`
}

// Validate checks the rules that span an input's keys.
func (i *Input) Validate() (err error) {
	if i.Error != "" && i.Outcome != plugs.Failed.String() {
		err = errors.New(`has error, which only a failed message has; add outcome = "failed"`)
	}
	return errors.Join(err, i.Body.Validate(), checkFields(i.Fields))
}

// An Output is a [[case.output]] table.
type Output struct {
	Body
	Headers     map[string]Text `toml:"headers" doc:"Headers that it must have, among others. An empty value stands for none."`
	Fields      map[string]Text `toml:"fields" doc:"Fields that it must have, likewise."`
	Destination string          `toml:"destination" doc:"The destination that it must go to. By default the sink to."`
	Route       string          `toml:"route" doc:"The route that it must come out of. By default any."`
}

// Validate checks the rules that span an output's keys.
func (o *Output) Validate() error { return errors.Join(o.Body.Validate(), checkFields(o.Fields)) }

func checkFields(fields map[string]Text) (err error) {
	var known []string
	for field := plugs.KindSource; field.IsField(); field++ {
		known = append(known, field.FieldName())
	}
	for _, name := range sortedKeys(fields) {
		if !slices.Contains(known, name) {
			err = errors.Join(err, fmt.Errorf("fields: there is no field %q; %s", name, settings.Suggest(name, known)))
		}
	}
	return err
}

// A Failure is a [[case.failure]] table.
type Failure struct {
	Route string `toml:"route" doc:"The route that it must be in. By default any."`
	Error string `toml:"error" required:"true" doc:"Text that the reason must contain."`
}

// An Exchange is a [[case.http]] table.
type Exchange struct {
	URL            string          `toml:"url" required:"true" doc:"The whole URL. Tables with the same URL and method answer in turn, and the last goes on answering."`
	Method         string          `toml:"method" default:"GET" doc:"The request's method."`
	RequestBody    *string         `toml:"request_body" doc:"The body that the request must have."`
	RequestHeaders map[string]Text `toml:"request_headers" doc:"Headers that the request must have, among others."`
	Status         int             `toml:"status" default:"200" doc:"The status of the answer."`
	Body
	Headers map[string]Text `toml:"headers" doc:"The headers of the answer."`
	Error   string          `toml:"error" doc:"Give no answer, for this reason."`
}

// Validate checks the URL and the status.
func (e *Exchange) Validate() (err error) {
	if parsed, parseErr := url.Parse(e.URL); parseErr != nil || parsed.Host == "" {
		err = fmt.Errorf("url: %q is not a whole URL; write one like https://api.example.com/path", e.URL)
	}
	if e.Status < 200 || e.Status > 599 {
		err = errors.Join(err, fmt.Errorf("status: %d is not from 200 to 599", e.Status))
	}
	return errors.Join(err, e.Body.Validate())
}

func sortedKeys[V any](table map[string]V) []string { return slices.Sorted(maps.Keys(table)) }
