// An ordinary program, which knows nothing of its host.
package main

import (
	"bytes"
	"io"
	"os"
	"time"
)

var runs int

func main() {
	input, _ := io.ReadAll(os.Stdin)
	if runs++; runs > 1 {
		panic("the instance was used before")
	}
	switch string(input) {
	case "fail":
		os.Stderr.WriteString("no good\n")
		os.Exit(3)
	case "panic":
		panic("out of cheese")
	case "sleep":
		time.Sleep(time.Hour)
	case "flood":
		for {
			os.Stdout.Write(make([]byte, 1<<20))
		}
	case "pry":
		_, err := os.ReadFile("/file")
		if err == nil || len(os.Environ()) > 0 || len(os.Args) != 1 {
			os.Exit(4)
		}
	}
	os.Stderr.WriteString("working\n")
	os.Stdout.Write(bytes.ToUpper(input))
}
