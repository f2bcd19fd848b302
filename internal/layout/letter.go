package layout

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// The stages at which a message can fail, other than plugs.
const (
	StageSource = "source" // it could not be read
	StageKey    = "key"
	StageID     = "id"
	StageOutput = "output" // no sink could take what the attempt produced
	StageSink   = "sink"   // a sink refused committed output, which the letter holds
	StageStop   = "stop"   // the host stopped, and the source cannot deliver it again
)

// A Letter is a dead letter. It is stored as ‹its JSON, without the message›, ‹Key› and the message's record.
type Letter struct {
	ID       string    `json:"id"`
	At       time.Time `json:"at"`
	Route    string    `json:"route"`
	Key      *string   `json:"key"` // nil if it failed before it had one
	Error    string    `json:"error"`
	Stage    string    `json:"stage"`
	Attempts int       `json:"attempts"`
	Source   string    `json:"source,omitzero"`
	File     string    `json:"file,omitzero"`
	Line     int       `json:"line,omitzero"`
	Sink     string    `json:"sink,omitzero"`  // that refused it
	Timer    string    `json:"timer,omitzero"` // whose call failed
	// Prepared says that the message is past prepare, key and id, and is not replayed through them.
	Prepared bool `json:"prepared,omitzero"`
	// Truncated says that the message was too large to hold, and only its start is here.
	Truncated bool `json:"truncated,omitzero"`
	// Mended says that an operator gave the message another body, so that no signature is asked of it.
	Mended bool `json:"mended,omitzero"`

	Message plugs.Message `json:"-"`
}

// Keys and errors may hold any bytes. In JSON those that are not UTF-8 are replaced.
var lenient = jsontext.AllowInvalidUTF8(true)

func (l *Letter) head() []byte {
	head, err := json.Marshal(l, lenient)
	if err != nil {
		panic(fmt.Sprintf("a dead letter holds only text, numbers and the present time: %v", err))
	}
	return head
}

// JSON returns the letter as one line, with the message as an envelope under "message".
func (l *Letter) JSON() []byte {
	head := l.head()
	return jsonscan.OneLine(append(l.Message.AppendEnvelope(append(head[:len(head)-1], `,"message":`...)), '}'))
}

// Record returns the stored form.
func (l *Letter) Record() []byte {
	var key []byte
	if l.Key != nil {
		key = []byte(*l.Key)
	}
	return l.Message.AppendRecord(kv.AppendSized(kv.AppendSized(nil, l.head()), key))
}

// ReadLetter reads the stored form. The message points into data.
func ReadLetter(data []byte) (*Letter, error) {
	head, data := kv.CutSized(data)
	key, data := kv.CutSized(data)
	letter := new(Letter)
	if _, err := letter.Message.ReadRecord(data); err != nil || json.Unmarshal(head, letter, lenient) != nil {
		return nil, kv.ErrBadRecord
	}
	if letter.Key != nil {
		*letter.Key = string(key)
	}
	return letter, nil
}
