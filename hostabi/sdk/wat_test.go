package sdk_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/sdktest"
	"github.com/pluglane/pluglane/internal/testenv"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime"
)

func TestPlugOfTheABIPage(t *testing.T) {
	assembler, dir := testenv.Tool(t, "wat2wasm"), t.TempDir()
	page, err := os.ReadFile(testenv.Path("docs", "abi.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, source, _ := strings.Cut(string(page), "```wat")
	source, _, _ = strings.Cut(source, "```")
	if err := os.WriteFile(filepath.Join(dir, "plug.wat"), []byte(source), 0o666); err != nil {
		t.Fatal(err)
	}
	sdktest.Run(t, dir, assembler, "plug.wat")
	g := guest{}.start(t, sdktest.Load(t, "", runtime.Options{Path: filepath.Join(dir, "plug.wasm")}))

	longest := strings.Repeat("a", 256)
	got := g.handle(t, plugtest.Message(`{"account":"`+longest+`"}`)).want(plugs.Pass, "")
	if account, _ := got.message.Header("account"); string(account) != longest {
		t.Errorf("the header is %q", account)
	}
	for _, body := range []string{`{}`, `{"account":"a` + longest + `"}`} {
		g.handle(t, plugtest.Message(body)).want(plugs.Reject, "no account of at most 256 bytes")
	}
}
