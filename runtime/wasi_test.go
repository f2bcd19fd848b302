package runtime

import (
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// wazero's own WASI is an independent list of the functions and their types.
func TestWASIIsComplete(t *testing.T) {
	engine := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer engine.Close(t.Context())
	ours := hostabi.Command.Offers(wasi_snapshot_preview1.ModuleName)
	reference, err := wasi_snapshot_preview1.NewBuilder(engine).Compile(t.Context())
	if err != nil || len(reference.ExportedFunctions()) != len(ours) {
		t.Fatalf("%d functions; %v", len(ours), err)
	}
	for name, definition := range reference.ExportedFunctions() {
		if want := (wasm.FuncType{Params: definition.ParamTypes(), Results: definition.ResultTypes()}); ours[name].Signature != want.String() {
			t.Errorf("%s is %q, want %s", name, ours[name].Signature, want)
		}
	}
}
