package admin

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/pluglane/pluglane/internal/testenv"
)

func TestPageInChromium(t *testing.T) {
	chromium := testenv.Tool(t, "chromium")
	const key, reason = `<img src=x onerror=document.title=1>`, `</td><script>document.title=2</script>`
	f := start(t, `admin_token = "sesame"`, 20)
	f.send(fmt.Sprintf(`{"key":%q,"do":"retry"}`, key), fmt.Sprintf(`{"key":"b","do":"reject","why":%q}`, reason), `{"key":"c"}`)
	f.await(2, 1)
	f.host.SetStale(true)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir="+t.TempDir(),
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--enable-logging=stderr", "--virtual-time-budget=900", "--dump-dom", strings.Replace(f.url, "//", "//any:sesame@", 1))
	var log strings.Builder
	command.Stderr = &log
	dump, err := command.Output()
	if err != nil || strings.Contains(log.String(), ":CONSOLE") {
		t.Fatalf("%v\n%s", err, &log)
	}
	document, err := html.Parse(strings.NewReader(string(dump)))
	check(t, err)
	texts, elements := map[string]bool{}, map[string]int{}
	for node := range document.Descendants() {
		if node.Type == html.TextNode {
			texts[node.Data] = true
		} else if elements[node.Data]++; node.Data == "i" && node.Parent.Attr[0].Val == "lanes" {
			elements["lane"]++
		}
	}
	for _, want := range []string{"ready", "orders", "dedup", "obey", "3 traps", "1 stuck key", key, reason} {
		if !texts[want] {
			t.Errorf("the page lacks the text %q", want)
		}
	}
	if !strings.Contains(string(dump), `id="reload" class="notice bad">`) || elements["img"] != 1 || elements["script"] != 1 || elements["lane"] != 20 || t.Failed() {
		t.Errorf("%v\n%s", elements, dump)
	}
}
