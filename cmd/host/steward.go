package main

import (
	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
)

func storeCommands() []*cobra.Command { return nil }

func openSteward(*config.File, *engine.Options) (service, error) { return nil, nil }

func vetNames(*config.File, *engine.Options) error { return nil }
