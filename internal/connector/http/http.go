// Package http connects routes to HTTP.
package http

import "github.com/pluglane/pluglane/internal/connector"

// Kind is the type "http".
var Kind = connector.Kind{Name: "http"}
