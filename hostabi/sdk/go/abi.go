//go:build wasip1

package pluglane

// The compiler passes a string as its pointer and its length.

//go:wasmimport pluglane_v1 get
//go:noescape
func hostGet(selector string, buffer *byte, capacity int32) int32

//go:wasmimport pluglane_v1 set
//go:noescape
func hostSet(selector, value string)

//go:wasmimport pluglane_v1 del
//go:noescape
func hostDel(selector string)

//go:wasmimport pluglane_v1 emit
func hostEmit()

//go:wasmimport pluglane_v1 log
//go:noescape
func hostLog(level int32, text string)

//go:wasmimport pluglane_v1 fetch
func hostFetch() int32
