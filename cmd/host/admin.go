package main

import (
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
)

func openAdmin(*config.File, *engine.Options) (service, error) { return nil, nil }
