package main

import "github.com/pluglane/pluglane/bench/rig"

func guestRows() []rig.Row { return nil }
