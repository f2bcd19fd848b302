package meter

import "github.com/pluglane/pluglane/runtime/internal/wasm"

// Costs are in fuel, of which a plain instruction takes one.
const (
	accessCost = 4   // a load or a store, which may miss the cache
	callCost   = 16  // also pays for a callee too small to have a check
	bulkCost   = 64  // a short memory.fill or memory.copy
	exitCost   = 256 // an instruction that the compiler runs in Go

	// A function that makes no calls and costs no more than this has no check at its entry.
	smallFunction = 128
	// No path runs for longer than this between two checks, so no check need take more. It also bounds
	// the work on the way back from a deep recursion, which enters no function.
	longestStretch = 512
	// A function takes one unit of fuel for this many bytes of the frame that it may have. So the stack
	// grows by at most Fuel times as much, 2 MiB, between two ticks.
	stackPerFuel = 8
)

// A region is a function's or a loop's own code, without the loops within it.
type region struct {
	cost  int
	calls bool // it, or a loop within it, makes a call
}

// A plan is what has to be known of a function before the first of its code is written.
type plan struct {
	function region
	loops    []region // in the order in which they begin
	total    int      // the cost of all the code
	open     []int    // for each open block, its innermost loop, or -1
}

func (r *rewriter) cost(in *wasm.Instr) int {
	switch in.Op {
	case wasm.Block, wasm.Loop, wasm.End:
		return 0
	case wasm.Call:
		return callCost + operands(r.funcTypes[in.Value])
	case wasm.CallIndirect:
		return callCost + operands(r.original.Types[in.Value])
	case wasm.MemoryFill, wasm.MemoryCopy:
		return bulkCost
	case wasm.MemoryGrow:
		return exitCost
	}
	if in.Op.Accesses() {
		return accessCost
	}
	return 1
}

func operands(signature wasm.FuncType) int { return len(signature.Params) + len(signature.Results) }

// makePlan also vets the code: once it has passed, its blocks nest and its indices are the module's own.
func (r *rewriter) makePlan() {
	p := &r.plan
	*p = plan{loops: p.loops[:0], open: append(p.open[:0], -1)}
	for i := range r.code {
		in := &r.code[i]
		if len(p.open) == 0 {
			r.invalid("code follows the end")
		}
		if r.vet(in); r.err != nil {
			return
		}
		loop, cost := p.open[len(p.open)-1], r.cost(in)
		current := p.region(loop)
		current.cost += cost
		p.total += cost
		switch in.Op {
		case wasm.Call, wasm.CallIndirect:
			current.calls = true
		case wasm.Block, wasm.If, wasm.Loop:
			if in.Op == wasm.Loop {
				loop, p.loops = len(p.loops), append(p.loops, region{})
			}
			p.open = append(p.open, loop)
		case wasm.End:
			if p.open = p.open[:len(p.open)-1]; len(p.open) > 0 && current.calls {
				p.region(p.open[len(p.open)-1]).calls = true
			}
		}
	}
	if len(p.open) > 0 {
		r.invalid("a block has no end")
	}
}

func (p *plan) region(loop int) *region {
	if loop < 0 {
		return &p.function
	}
	return &p.loops[loop]
}

func (r *rewriter) vet(in *wasm.Instr) {
	switch in.Op {
	case wasm.Block, wasm.Loop, wasm.If, wasm.CallIndirect:
		r.exists("type", in.Value, int64(len(r.original.Types)))
	case wasm.Br, wasm.BrIf:
		r.exists("label", in.Value, int64(len(r.plan.open)))
	case wasm.BrTable:
		for label := range in.Labels {
			r.exists("label", int64(label), int64(len(r.plan.open)))
		}
	case wasm.Call, wasm.RefFunc:
		r.exists("function", in.Value, int64(len(r.funcTypes)))
	case wasm.LocalGet, wasm.LocalSet, wasm.LocalTee:
		r.exists("local", in.Value, r.scratch)
	case wasm.GlobalGet, wasm.GlobalSet:
		r.exists("global", in.Value, r.fuel)
	}
}

// entryCost is what a function takes when it is entered; zero if it needs no check.
func (p *plan) entryCost(variables int) int {
	if !p.function.calls && p.function.cost+variables <= smallFunction {
		return 0
	}
	// The compiler gives a slot of its own to each value that it spills, so long code may have a large frame.
	frame := 64 + 16*variables + 4*p.total
	return min(max(min(p.function.cost, longestStretch), frame/stackPerFuel), Fuel)
}
