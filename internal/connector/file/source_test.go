package file

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/pluglane/pluglane/internal/layout"
)

func TestResume(t *testing.T) {
	first := numbers(0, 1000) // longer than a fingerprint spans
	for name, c := range map[string]struct {
		change func(r *rig)
		want   string
	}{
		"unchanged":         {func(*rig) {}, ""},
		"appended to":       {func(r *rig) { r.append("in", "1\n") }, "1\n"},
		"saved, longer":     {func(r *rig) { r.write("new", first+"1\n"); r.move("new", "in") }, "1\n"},
		"replaced":          {func(r *rig) { r.write("new", numbers(5, 2000)); r.move("new", "in") }, numbers(5, 2000)},
		"another ending":    {func(r *rig) { r.write("in", numbers(0, 999)+numbers(1, 9)) }, numbers(0, 999) + numbers(1, 9)},
		"truncated":         {func(r *rig) { r.write("in", numbers(0, 900)) }, numbers(0, 900)},
		"emptied, refilled": {func(r *rig) { r.write("in", ""); r.check(r.run()); r.write("in", first) }, first},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "path = 'in'")
			r.sink = "in-copy" // which looks just like a rotated input
			r.route("path = 'in'")
			r.write("in", first)
			r.check(r.run())
			c.change(r)
			for range 2 {
				r.check(r.run())
				r.expect(first + c.want)
			}
		})
	}
}

func TestResumeInAPackedFileThatGrew(t *testing.T) {
	r := newRig(t, "path = 'in.gz'")
	for _, line := range []string{"1\n", "", "2\n"} {
		r.append("in.gz", pack(line))
		r.check(r.run())
		r.check(r.run())
	}
	r.expect("1\n2\n")
}

func TestResumeAfterALastLineWithNoEnd(t *testing.T) {
	r := newRig(t, "path = 'in'")
	r.write("in", "1\n2")
	r.check(r.run())
	r.append("in", "\r\n3\n")
	r.check(r.run())
	r.expect("1\n2\n3\n")
}

// rotate does what logrotate does to the log app.log.
func (r *rig) rotate(way string) {
	r.tick("app.log")
	for n := 8; n > 0; n-- {
		for _, suffix := range []string{"", ".gz"} {
			_ = os.Rename(r.path(fmt.Sprint("app.log.", n, suffix)), r.path(fmt.Sprint("app.log.", n+1, suffix)))
		}
	}
	switch way {
	case "rename":
		r.move("app.log", "app.log.1")
	case "date":
		r.move("app.log", fmt.Sprintf("app-%d.log", r.clock.Unix()))
	case "copy":
		r.write("app.log.1", r.read("app.log"))
		r.tick("app.log.1")
	case "pack":
		r.write("app.log.1.gz", pack(r.read("app.log")))
		r.tick("app.log.1.gz")
		r.check(os.Remove(r.path("app.log")))
	}
	r.write("app.log", "")
	r.tick("app.log")
}

func TestRotation(t *testing.T) {
	for _, way := range []string{"rename", "date", "copy", "pack"} {
		for _, pattern := range []string{"app.log", "app*"} {
			for _, lines := range []int{2, 1000} {
				name := fmt.Sprint(way, " ", pattern, " ", lines)
				t.Run("between runs, "+name, func(t *testing.T) {
					r := newRig(t, "path = '"+pattern+"'")
					for _, rotations := range []int{0, 1, 1, 2, 0, 3, 1} {
						for range rotations {
							r.log("app.log", lines)
							r.rotate(way)
						}
						r.log("app.log", lines)
						r.tick("app.log")
						r.check(r.run())
						r.expectAll()
					}
				})
				t.Run("followed, "+name, func(t *testing.T) {
					t.Parallel()
					r := newRig(t, "path = '"+pattern+"', follow = true")
					r.log("app.log", lines)
					for run := range 2 {
						stop := r.start()
						for range 2 {
							r.expectAll()
							r.log("app.log", lines)
							r.rotate(way)
							r.log("app.log", lines)
						}
						r.expectAll()
						if stop(); run == 0 {
							r.log("app.log", lines)
							r.rotate(way)
							r.log("app.log", lines)
						}
					}
				})
			}
		}
	}
}

func polls(n time.Duration) { time.Sleep(n * pollInterval) }

func TestCopyIsNotReadBeforeTheLogIsTruncated(t *testing.T) {
	t.Parallel()
	r := newRig(t, "path = 'app.log*', follow = true")
	r.log("app.log", 1000)
	stop := r.start()
	r.expectAll()
	r.write("app.log.1", r.read("app.log"))
	polls(3)
	r.log("app.log", 5) // which the copy lacks
	r.expectAll()
	r.write("app.log", "")
	r.log("app.log", 5)
	r.expectAll()
	stop()
	r.route("path = 'app.log*'")
	r.check(r.run())
	r.expectAll()
}

func TestLogThatWasEmptyAtTheStopIsFoundAfterRotation(t *testing.T) {
	t.Parallel()
	r := newRig(t, "path = 'app.log', follow = true")
	r.write("app.log.1", "\"before our time\"\n")
	r.tick("app.log.1")
	r.write("app.log", "")
	r.tick("app.log")
	stop := r.start()
	r.awaitCatalog()
	stop()
	r.log("app.log", 3)
	r.rotate("rename")
	r.log("app.log", 3)
	defer r.start()()
	r.expectAll()
}

func (r *rig) awaitCatalog() {
	for found := false; !found; polls(1) {
		r.check(layout.RouteIn(r.store, "r").Rows(layout.Source).Each(func(_, _ []byte) error { found = true; return nil }))
	}
}

func TestUnfinishedMessagesOfARotatedLogAreReadAgain(t *testing.T) {
	t.Parallel()
	// A sink that cannot write holds everything up, with this small a queue.
	r := newRig(t, "path = 'app.log'")
	r.log("app.log", 1)
	r.check(r.run())
	r.log("app.log", 30_000)
	r.rotate("rename")
	r.log("app.log", 1)
	r.route("path = 'app.log'", "queue.messages = 1")
	blocker := &fileSink{path: r.path("out")}
	company := join(blocker)
	company.torn = blocker
	stop := r.start()
	polls(2)
	stop()
	company.leave(blocker)
	r.rotate("rename")
	r.check(r.run())
	r.expectAll()
}

func TestFollowing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "path = 'logs/*', follow = true")
	defer r.start()()
	r.write("logs/a", "1\n2") // the folder is new, and the last line is not whole
	r.expect("1\n")
	polls(2)
	r.append("logs/a", "3\n")
	r.expect("1\n23\n")

	packed := pack("4\n5")
	r.write("logs/b.gz", packed[:5])
	polls(2)
	r.append("logs/b.gz", packed[5:])
	r.expect("1\n23\n4\n5\n")

	// A writer that still has a deleted file is read, and at last also its unfinished line.
	writer := must(os.OpenFile(r.path("logs/a"), os.O_WRONLY|os.O_APPEND, 0))
	defer writer.Close()
	r.check(os.Remove(r.path("logs/a")))
	must(writer.WriteString("6\n7"))
	r.expect("1\n23\n4\n5\n6\n7\n")
}

func TestThousandsOfFiles(t *testing.T) {
	t.Parallel()
	const files = 2000
	r := newRig(t, "path = 'part-*', follow = true")
	name := func(n int) string { return fmt.Sprintf("part-%05d.jsonl", n) }
	for n := range files {
		r.log(name(n), 1)
	}
	stop := r.start()
	r.expectAll()
	for _, n := range []int{0, files - 1} { // one that was closed to make room, and one that is open
		r.log(name(n), 1)
		r.expectAll()
	}
	stop()
	r.log(name(7), 1)
	r.log(name(files), 1)
	defer r.start()()
	r.expectAll()
}

func TestRotatedLogsSortOldestFirst(t *testing.T) {
	want := []string{"a.log.10.gz", "a.log.2.gz", "a.log.1", "a.log", "b.log-20300101", "b.log-20300102", "b.log", "c.001", "c.002"}
	got := slices.Clone(want)
	slices.Reverse(got)
	if sortOldestFirst(got); !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}
