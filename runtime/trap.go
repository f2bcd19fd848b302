package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/runtime/internal/meter"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// frames turns wazero's stack traces, which have only the indices of the rewritten module, into names.
type frames struct {
	names       *wasm.Module
	renumbering meter.Renumbering
}

var guestFrame = regexp.MustCompile(`(?m)^\t\.\$(\d+)\(`)

// trap converts the error of a call. If the stack is past its limit, tooDeep says so.
func (f frames) trap(err, tooDeep error) *hostabi.Trap {
	text, cause := err.Error(), cmp.Or(errors.Unwrap(err), err)
	trap := &hostabi.Trap{Cause: cause}
	if inner, nested := cause.(*hostabi.Trap); nested { //nolint:errorlint // only a host function's own panic
		trap = inner
	} else if tooDeep != nil {
		trap.Cause = tooDeep
	} else if strings.HasPrefix(text, "wasm error: ") {
		trap.Cause = fmt.Errorf("the module trapped: %w", cause)
	}
	_, trace, _ := strings.Cut(strings.TrimPrefix(text, cause.Error()), "wasm stack trace:")
	var last string
	for _, match := range guestFrame.FindAllStringSubmatch(trace, -1) {
		index, _ := strconv.ParseUint(match[1], 10, 32)
		original, own := f.renumbering.Original(uint32(index))
		if !own {
			continue
		}
		name := printable(demangle.Filter(f.names.FuncName(original), demangle.NoParams, demangle.MaxLength(8)))
		if name == last {
			trap.Stack[len(trap.Stack)-1] = name + ", which calls itself"
		} else {
			trap.Stack, last = append(trap.Stack, name), name
		}
	}
	return trap
}
