package file

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pluglane/pluglane/plugs"
)

// A reader that gets a byte at a time never has lines to leave unparsed.
func TestLinesThatAreSplitLaterAreTheSame(t *testing.T) {
	pieces := []string{
		"1\n", `{"a":"é"}` + "\n", "[2]\r\n", "\n", " \t\r\n", "\x00\x00\n", "\x00\x003\n", plugs.ByteOrderMark + "4\n", plugs.ByteOrderMark + "\n",
		"not JSON\n", "\xff\n", `"` + strings.Repeat("x", 300) + "\"\n", "5",
	}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var text strings.Builder
		text.WriteString("0\n")
		for range 1 + random.IntN(60) {
			text.WriteString(strings.Repeat(pieces[random.IntN(len(pieces))], 1+random.IntN(2)*random.IntN(200)))
		}
		for _, format := range []string{formatJSONL, formatLines} {
			got := must(split(format, 200, strings.NewReader(text.String())))
			want := must(split(format, 200, iotest.OneByteReader(strings.NewReader(text.String()))))
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s: the %d records differ from the %d of a slow reader", seed, format, len(got), len(want))
			}
		}
	}
}

func TestMostLinesAreLeftUnparsed(t *testing.T) {
	const count = 50_000
	c, r := newCollector(formatJSONL, plugs.MiB)
	if err := r.read(t.Context(), strings.NewReader(numbers(0, count)), true); err != nil {
		t.Fatal(err)
	}
	if len(c.records) != count || c.unparsed < count*95/100 || c.largest > batchInputs {
		t.Errorf("%d records, of which %d were left unparsed, in batches of up to %d", len(c.records), c.unparsed, c.largest)
	}
}
