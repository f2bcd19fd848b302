package crashtest

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"
)

var (
	crashes = flag.Int("crashes", 15, "how many crashes each crash test makes")
	seed    = flag.Uint64("seed", 1, "decides the input and the moments of the crashes")
)

// needsMore goes past the count for a while if by chance no crash has come in the middle of a run.
func needsMore(made, midway int) bool { return made < *crashes || midway == 0 && made < *crashes+100 }

// workload returns input files for testdata/exchange.toml. What comes of each key does not depend on timing.
func workload(random *rand.Rand, messages int) map[string]string {
	var lines []string
	for n := range messages {
		switch roll := random.IntN(200); {
		case roll < 10 && n > 0:
			lines = append(lines, lines[random.IntN(n)])
			continue
		case roll == 10:
			lines = append(lines, fmt.Sprintf("not JSON %d\n", n))
			continue
		}
		line := fmt.Sprintf(`{"id":%d,"account":"a%d","amount":%d`, n, random.IntN(150), 1+random.IntN(999))
		sometimes := func(percent int, format string, args ...any) {
			if random.IntN(100) < percent {
				line += fmt.Sprintf(format, args...)
			}
		}
		sometimes(99, `,"region":"r%d"`, random.IntN(3)) // without it, the second route fails the message
		sometimes(4, `,"fail":%d`, 1+random.IntN(3))
		sometimes(3, `,"timer":"timer.t%d","delay":%d`, n, random.IntN(longestTimerMs))
		sometimes(5, `,"split":true`)
		lines = append(lines, line+"}\n")
	}
	return map[string]string{"in-1.jsonl": strings.Join(lines[:messages/2], ""), "in-2.jsonl": strings.Join(lines[messages/2:], "")}
}

const longestTimerMs = 20

func (f folder) with(files map[string]string) folder {
	for name, text := range files {
		f.write(name, text)
	}
	return f
}

func (f folder) setLanes(lanes int) {
	f.write("exchange.toml", strings.ReplaceAll(string(must(os.ReadFile("testdata/exchange.toml"))), "LANES", strconv.Itoa(lanes)))
}

// A result is all that a run leaves, in lists by what must be in order, and without times and random ids.
type result map[string][]string

// resultOf takes the output of `state list --json` and of `dead list --json`.
func (f folder) resultOf(state, letters string) result {
	r := result{}
	each := func(text string, add func(line string, members map[string]any)) {
		for line := range strings.Lines(text) {
			var members map[string]any
			if err := json.Unmarshal([]byte(line), &members); err != nil || !strings.HasSuffix(line, "\n") {
				f.Fatalf("a torn line: %q", line)
			}
			add(line, members)
		}
	}
	add := func(name, line string) { r[name] = append(r[name], line) }
	each(f.read("out.jsonl"), func(line string, m map[string]any) {
		if m["id"] == nil {
			add(fmt.Sprint("fired ", m["timer"]), line)
		} else {
			add(fmt.Sprint("output ", m["account"], m["region"]), line)
		}
	})
	each(state, func(_ string, m map[string]any) {
		add(fmt.Sprintln("state", m["route"], m["module"], m["key"], m["name"]), m["value"].(string))
	})
	each(letters+f.read("dead.jsonl"), func(_ string, m map[string]any) {
		delete(m, "id")
		delete(m, "at")
		add(fmt.Sprintln("letter", m["route"], m["stage"], m), "")
	})
	return r
}

// mustBeFull guards against a workload that compares equal because it does nothing.
func (f folder) mustBeFull(r result) {
	f.Helper()
	names := strings.Join(slices.Collect(maps.Keys(r)), "\n")
	f.contains(names, "fired t", "output a", "state payments balance", "state payments trouble", "state regions subtotal",
		"letter payments source", "letter payments trouble", "letter regions key")
}

func (f folder) mustMatch(got, want result) {
	f.Helper()
	for _, r := range []result{want, got} {
		for name := range r {
			if !slices.Equal(got[name], want[name]) {
				f.Fatalf("seed %d: %s differs from the undisturbed run (-want +got):\n%.3000s", *seed, name, cmp.Diff(want[name], got[name]))
			}
		}
	}
}
