package file

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
)

// A claim is how each output is written once. It is stored before every write, and says which outputs are
// about to go where. So after a crash only the bytes at that very place can be those outputs, however much
// other lines look like them.
type claim struct {
	// The outputs before First are safe in the file, and those from End on have not been written.
	First   int         `json:"first"`
	End     int         `json:"end"`
	Before  fingerprint `json:"before"` // of the file up to the place
	Name    uint64      `json:"name"`   // a hash of the file's
	Company uint64      `json:"company"`
	// Contested says that another program appends to the file, and so might take the place.
	Contested bool `json:"contested,omitzero"`
}

// claim claims the end of the file for as many of the outputs that are not done.
func (s *fileSink) claim(outputs []connector.Output, count int) error {
	if !s.durable {
		return nil
	}
	c := claim{Name: xxhash.Sum64String(s.name), Company: s.company.id, Contested: s.company.foreign}
	if c.First = slices.IndexFunc(outputs, func(output connector.Output) bool { return !output.Done }); c.First < 0 {
		c.First = len(outputs)
	}
	c.End = min(c.First+count, len(outputs))
	c.Before, _ = takeFingerprint(s.file, s.company.end-int64(s.begun)) // a file that was just cut matches nothing
	mark, _ := json.Marshal(c)                                          // only numbers
	return s.keep(mark)
}

// settle ends a turn by making what was written safe. With release it gives up the claim at once, but for a
// line that is begun; otherwise that lapses when the engine confirms the outputs.
func (s *fileSink) settle(outputs []connector.Output, release bool) (err error) {
	if s.durable {
		// After a failed sync nothing says what the file holds. A new run reads it to find out.
		err = connector.Fatal(s.file.Sync())
	}
	if err == nil && release {
		err = s.claim(outputs, min(s.begun, 1))
	}
	s.company.hold(s, s.begun > 0 || err != nil)
	return err
}

// Resume finds out how much of the last claim was filled.
func (s *fileSink) Resume(mark []byte, outputs []connector.Output, keep func([]byte) error) error {
	s.company.mu.Lock()
	defer s.company.mu.Unlock()
	if s.keep, s.company.running = keep, true; mark == nil {
		s.company.hold(s, false)
		return nil
	}
	var c claim
	if json.Unmarshal(mark, &c) != nil || c.First < 0 || c.First > c.End || c.End > len(outputs) {
		return kv.ErrBadRecord
	}
	written, err := s.filled(c, outputs[c.First:c.End])
	if err != nil {
		return err
	}
	for i := range c.First + written {
		outputs[i].Done = true
	}
	return s.settle(outputs, true)
}

// filled returns how many of the claimed outputs are in the file. Where that cannot be told it is none, as
// to repeat some is better than to lose any. Of a line that was torn it sets begun.
func (s *fileSink) filled(c claim, claimed []connector.Output) (int, error) {
	if c.Name != xxhash.Sum64String(s.name) {
		return 0, nil
	}
	if !c.Before.matches(s.file) {
		return s.filledInRotated(c, claimed)
	}
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	end := info.Size()
	if c.Company != s.company.id {
		end = min(end, s.company.start) // the rest is from members that did not wait for this one
	}
	whole, begun, err := c.compare(io.LimitReader(from(s.file, c.Before.Size), end-c.Before.Size), claimed)
	if begun > 0 && end == info.Size() {
		s.begun, s.company.file, s.company.end = begun, info, end
	}
	return whole, err
}

func (s *fileSink) filledInRotated(c claim, claimed []connector.Output) (int, error) {
	for _, other := range siblingsOf(s.path, rootOf(s.path)) {
		file, err := os.Open(other.path)
		if err != nil {
			continue
		}
		whole := 0
		if text := (textIn{file}); c.Before.matches(text) {
			var rest io.Reader
			if rest, err = text.from(c.Before.Size); err == nil {
				whole, _, err = c.compare(rest, claimed)
			}
		}
		if file.Close(); whole > 0 || err != nil {
			return whole, err
		}
	}
	return 0, nil
}

// compare returns how many of the claimed outputs a text holds, and how much of the next it ends with. If it
// holds anything else another program has written there, and nothing shows whose the lines before are.
func (c claim) compare(text io.Reader, claimed []connector.Output) (whole, begun int, err error) {
	text = bufio.NewReaderSize(text, readSize)
	var line []byte
	for ; whole < len(claimed); whole++ {
		if claimed[whole].Done {
			continue
		}
		want := append(slices.Clip(claimed[whole].Message.Body()), '\n')
		line = slices.Grow(line[:0], len(want))[:len(want)]
		n, err := io.ReadFull(text, line)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return 0, 0, err
		}
		if !bytes.HasPrefix(want, line[:n]) {
			return 0, 0, nil
		}
		if n < len(want) {
			begun = n
			break
		}
	}
	// Only a crash tears a line, so one that is torn shows that the write was ours.
	if c.Contested && begun == 0 {
		return 0, 0, nil
	}
	return whole, begun, nil
}
