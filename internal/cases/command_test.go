package cases

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/testenv"
)

func TestCommand(t *testing.T) {
	filePath, casesPath := write(t, balanceFile, `case = [
		{ name = "good", input = { body = '{}', outcome = "failed" } },
		{ name = "bad", input = { body = '{"account":"a"}' } },
	]`)
	wrong, _ := write(t, balanceFile, `case = { names = "x" }`)
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{testenv.Path()}, 0, "2 passed, 0 failed"},
		{[]string{filePath}, 1, "ok   good\nFAIL bad\n     input[0]: expected delivered, but it failed: body.amount is missing\n"},
		{[]string{casesPath, "--run", "^go"}, 0, "ok   good\n1 passed, 0 failed\n"},
		{[]string{casesPath, "--run", "bad", "--trace"}, 1, `trace main key="a" attempt=1 handler.balance reject`},
		{[]string{casesPath, "--run", "none"}, 2, "no case of"},
		{[]string{wrong}, 2, `x.test.toml: case.names: unknown key; did you mean "name"?`},
		{[]string{filepath.Join(t.TempDir(), "y.toml")}, 2, "there is no file"},
	} {
		command := exec.Command(testenv.Host(t), append([]string{"test"}, test.args...)...)
		output, _ := command.CombinedOutput()
		if status := command.ProcessState.ExitCode(); status != test.status || !strings.Contains(string(output), test.want) {
			t.Errorf("%q: status %d, and:\n%s", test.args, status, output)
		}
	}
}

func TestEveryConnectorDoesWithoutItsVariables(t *testing.T) {
	var file, cases string
	for kind, keys := range map[string][2]string{
		"file":  {`path = "${UNSET_IN}"`, `path = "${UNSET_OUT}"`},
		"http":  {`listen = "${UNSET_LISTEN}", token = "${UNSET_TOKEN}"`, `url = "${UNSET_URL}"`},
		"nats":  {`url = "${UNSET_URL}", stream = "S", subject = "in"`, `url = "${UNSET_URL}", stream = "S", subject = "out"`},
		"amqp":  {`url = "${UNSET_URL}", queue = "in"`, `url = "${UNSET_URL}", queue = "out"`},
		"kafka": {`brokers = ["${UNSET_BROKER}"], topic = "in", group = "g"`, `brokers = ["${UNSET_BROKER}"], topic = "out"`},
	} {
		file += fmt.Sprintf("[route.%s]\nfrom = { type = %[1]q, %s }\nto = { type = %[1]q, %[3]s }\n", kind, keys[0], keys[1])
		cases += fmt.Sprintf("[[case]]\nname = %q\nroute = %[1]q\ninput.body = '{}'\noutput.body = '{}'\n", kind)
	}
	filePath, _ := write(t, file, cases)
	if output, err := exec.Command(testenv.Host(t), "test", filePath).CombinedOutput(); err != nil || !strings.Contains(string(output), "5 passed") {
		t.Errorf("%v:\n%s", err, output)
	}
}
