package clean_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/testenv"
)

func TestCleaningAnExportInAPipe(t *testing.T) {
	const lines = 100_000
	export, want := bytes.NewBufferString("\ufeff"), new(bytes.Buffer)
	for i := range lines {
		switch {
		case i == 5000:
			fmt.Fprint(export, "{\"id\":5000,\"email\":\"cut\r\n")
		case i%10 == 3:
			fmt.Fprintf(export, "{\"id\":%d,\"test\":true}\r\n", i)
		case i%10 == 7:
			fmt.Fprintf(export, "{\"id\":%d}\r\n", i-6)
		default:
			fmt.Fprintf(export, `{"id":%d,"password":"x","email":"user%[1]d@example.com","card":{"number":"4111","fee":1.10}}`+"\r\n", i)
			fmt.Fprintf(want, `{"id":%d,"email":"u***@example.com","card":{"fee":1.10}}`+"\n", i)
		}
	}
	rejected := filepath.Join(t.TempDir(), "rejected.jsonl")
	var summary strings.Builder
	command := exec.Command(testenv.Host(t), "run")
	command.Stdin, command.Stderr, command.Env = export, &summary, append(os.Environ(), "REJECTED="+rejected)
	got, _ := command.Output()
	if command.ProcessState.ExitCode() != 1 || !bytes.Equal(got, want.Bytes()) {
		t.Fatalf("%v, with %d bytes for %d: %s", command.ProcessState, len(got), want.Len(), &summary)
	}
	if !strings.Contains(summary.String(), "read 100000, delivered 79999, dropped 10000, duplicate 10000, failed 1 ") {
		t.Error(&summary)
	}
	if letters, err := os.ReadFile(rejected); err != nil || bytes.Count(letters, []byte("\n")) != 1 || !bytes.Contains(letters, []byte(`"line":5001`)) {
		t.Errorf("%s %v", letters, err)
	}
}
