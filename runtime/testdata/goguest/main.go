// A Go guest with no SDK.
package main

import "time"

//go:wasmimport pluglane_v1 set
func set(selector, value string)

var greeting string

func init() { greeting = "hello" }

//go:wasmexport handle
func handle() int32 {
	time.Sleep(time.Millisecond)
	println("printed")
	set("body", greeting+" "+time.Now().UTC().Format(time.DateOnly))
	return 0
}

//go:wasmexport crash
func crash() int32 {
	var empty []int
	return int32(empty[len(greeting)])
}

//go:wasmexport hoard
func hoard() int32 {
	var kept [][]byte
	for {
		kept = append(kept, make([]byte, 1<<20))
	}
}

func main() {}
