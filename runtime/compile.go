package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/runtime/internal/meter"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// code is a compiled module in an engine of its own, so that closing it frees everything.
type code struct {
	engine   wazero.Runtime
	cache    wazero.CompilationCache
	compiled wazero.CompiledModule
	arena    wazero.CompiledModule // see arenaModule
}

func (c *code) close() {
	if c != nil {
		c.engine.Close(context.Background())
		c.cache.Close(context.Background())
	}
}

// smallestCached is the size below which compiling is quicker than the disk.
const smallestCached = 8 << 10

func (m *Module) compile(ctx context.Context, host Host, decoded *wasm.Module, file []byte) error {
	ctx, cancel := context.WithTimeoutCause(ctx, m.options.CompileTimeout,
		fmt.Errorf("compiling it takes longer than %s (%s.compile_timeout)", m.options.CompileTimeout, m.table))
	defer cancel()
	// wazero looks at the context only between functions, so it is left to finish the one at hand.
	done := make(chan compilation)
	go func() {
		result := compileFile(ctx, host, file)
		select {
		case done <- result:
		case <-ctx.Done():
			result.code.close()
		}
	}()
	select {
	case result := <-done:
		if m.code, m.info.Cached = result.code, result.cached; result.err != nil {
			return cmp.Or(context.Cause(ctx), result.err)
		}
		return m.code.link(ctx, decoded, m.settings.Kind)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type compilation struct {
	code   *code
	cached bool
	err    error
}

func compileFile(ctx context.Context, host Host, file []byte) (result compilation) {
	var cacheErr error
	if host.CacheDir != "" && len(file) >= smallestCached {
		if result.code, result.cached, cacheErr = compileCached(ctx, host.CacheDir, file); cacheErr == nil {
			return result
		}
	}
	if result.code, result.err = compileWith(ctx, wazero.NewCompilationCache(), file); result.err != nil {
		result.err = fmt.Errorf("it is not valid; build it again: %s", printable(result.err.Error()))
	} else if cacheErr != nil {
		host.Logger.Warn("compiled code is not being cached", "folder", host.CacheDir, "error", cacheErr)
	}
	return result
}

func compileWith(ctx context.Context, cache wazero.CompilationCache, file []byte) (c *code, err error) {
	config := wazero.NewRuntimeConfig().WithCompilationCache(cache).WithDebugInfoEnabled(false)
	opened := &code{engine: wazero.NewRuntimeWithConfig(ctx, config), cache: cache}
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the compiler failed: %v", fault)
		}
		if err != nil {
			opened.close()
		}
	}()
	// With one worker wazero would not heed the context.
	ctx = experimental.WithCompilationWorkers(ctx, max(goruntime.GOMAXPROCS(0), 2))
	if opened.compiled, err = opened.engine.CompileModule(ctx, file); err != nil {
		return nil, err
	}
	return opened, nil
}

// A hostFunc finds its instance in the context of the call, which is the instance itself.
type hostFunc func(*hostabi.Session, []uint64)

func (f hostFunc) Call(ctx context.Context, stack []uint64) { f(ctx.(*instance).session, stack) }

type hookFunc func(*instance, []uint64)

func (f hookFunc) Call(ctx context.Context, stack []uint64) { f(ctx.(*instance), stack) }

// link gives the engine the meter's hooks and the functions that the module imports, and no others,
// because each has to be compiled.
func (c *code) link(ctx context.Context, decoded *wasm.Module, kind *hostabi.Kind) (err error) {
	builders := map[string]wazero.HostModuleBuilder{}
	add := func(module, name, signature string, function api.GoFunction) {
		if builders[module] == nil {
			builders[module] = c.engine.NewHostModuleBuilder(module)
		}
		parsed := wasm.ParseFuncType(signature)
		builders[module].NewFunctionBuilder().WithGoFunction(function, parsed.Params, parsed.Results).Export(name)
	}
	for i, hook := range meter.Hooks {
		add(meter.Module, hook.Name, hook.Type, hooks[i])
	}
	imports := decoded.Imports
	if kind == hostabi.Extism {
		arena := assembleArenaModule()
		imports = slices.Concat(imports, arena.Imports)
		c.arena, err = c.engine.CompileModule(ctx, arena.Encode())
	}
	for _, entry := range imports {
		function := offered(kind, entry.Module)[entry.Name]
		add(entry.Module, entry.Name, function.Signature, hostFunc(function.Call))
	}
	for _, builder := range builders {
		_, failure := builder.Instantiate(ctx)
		err = errors.Join(err, failure)
	}
	return err
}
