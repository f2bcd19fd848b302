package runtime

import (
	"bytes"
	"testing"

	"github.com/pluglane/pluglane/plugs"
)

func TestAnInstanceSeesNothingOfAnEarlierOne(t *testing.T) {
	const page = 64 * plugs.KiB
	for round := range 4 * cap(spares) {
		var m memory
		if err := m.open(page, plugs.MiB); err != nil {
			t.Fatal(err)
		}
		seen := m.Reallocate(uint64(page) * uint64(1+round*3%5))
		if len(seen) == 0 || bytes.Count(seen, []byte{0}) != len(seen) {
			t.Fatalf("round %d: the memory is not empty", round)
		}
		copy(seen, bytes.Repeat([]byte{0xff}, len(seen)))
		m.close()
	}
}
