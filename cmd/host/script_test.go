package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pluglane/pluglane/internal/testenv"
)

// TestCommandLine runs each script of testdata/script against the built binary.
func TestCommandLine(t *testing.T) {
	bin := filepath.Dir(testenv.Host(t))
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("ROOT", testenv.Path())
			env.Setenv("EXAMPLES", testenv.Path("plugins", "examples"))
			env.Setenv("PROBE", testenv.Path("internal", "engine", "testdata", "probe", "probe.wasm"))
			env.Setenv("XDG_CACHE_HOME", filepath.Join(env.WorkDir, ".cache"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits runs a command and wants an exit status: exits STATUS COMMAND...
func exits(script *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err, ok := script.Exec(args[1], args[2:]...).(interface{ ExitCode() int }); ok {
		status = err.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		script.Fatalf("exit status %d", status)
	}
}
