package fetch

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A pattern is an entry of allow_hosts, or a key of secret_headers. An empty scheme or port matches any.
type pattern struct {
	scheme, host, port string
	subdomains         bool // it matches the names below host, and not host itself
}

// plainName is a name that every resolver reads the same way: ASCII, with no empty label.
var plainName = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func parsePattern(text string) (pattern, error) {
	scheme, rest, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if !hasScheme {
		scheme, rest = "", scheme
	}
	rest, subdomains := strings.CutPrefix(strings.TrimSuffix(rest, "/"), "*.")
	if parsed, err := url.Parse("//" + rest); err == nil && parsed.Host == rest && (!hasScheme || defaultPorts[scheme] != "") {
		p := pattern{scheme, parsed.Hostname(), parsed.Port(), subdomains}
		port, _ := strconv.ParseUint(p.port, 10, 16)
		named := plainName.MatchString(p.host) && !isAddress(p.host)
		if (named || isAddress(p.host) && !subdomains) && (p.port == "" || p.port == strconv.FormatUint(port, 10)) {
			return p, nil
		}
	}
	return pattern{}, fmt.Errorf(`%q is not a host; write one like "api.example.com", "*.example.com", "https://example.com" or "127.0.0.1:8080"`, text)
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// originOf returns the scheme, host and port to which a request for the URL goes.
func originOf(target *url.URL) pattern {
	// Only ASCII is folded: some other letters become ASCII in lower case.
	host := strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, target.Hostname())
	return pattern{scheme: target.Scheme, host: host, port: cmp.Or(target.Port(), defaultPorts[target.Scheme])}
}

// overlaps reports whether some origin matches both.
func (p pattern) overlaps(other pattern) bool {
	return slices.ContainsFunc([]pattern{p, other}, func(from pattern) bool {
		origin := pattern{scheme: cmp.Or(p.scheme, other.scheme, "https"), host: from.host, port: cmp.Or(p.port, other.port)}
		if from.subdomains {
			origin.host = "any." + origin.host
		}
		return p.matches(origin) && other.matches(origin)
	})
}

func (p pattern) matches(origin pattern) bool {
	if defaultPorts[origin.scheme] == "" || p.scheme != "" && p.scheme != origin.scheme || p.port != "" && p.port != origin.port {
		return false
	}
	if p.subdomains {
		return strings.HasSuffix(origin.host, "."+p.host) && plainName.MatchString(origin.host) && !isAddress(origin.host)
	}
	return origin.host == p.host
}

func (p pattern) isLoopback() bool {
	address, _ := netip.ParseAddr(p.host)
	return inZone(p.host, "localhost") || address.IsLoopback()
}
