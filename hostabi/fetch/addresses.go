package fetch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// A scope is who can be reached at an address.
type scope string

const (
	public   scope = "public"
	private  scope = "private"
	loopback scope = "loopback"
	special  scope = "link-local or reserved"
)

var (
	// Some clouds keep their metadata service, with the machine's credentials, outside the link-local range.
	specialNetworks = networks("0.0.0.0/8 192.0.0.0/24 240.0.0.0/4 ::/96 100.100.100.200/32 168.63.129.16/32 fd00:ec2::/32 fd20:ce::/32")
	privateNetworks = networks("100.64.0.0/10 198.18.0.0/15 fec0::/10 64:ff9b:1::/48")
	// A gateway passes these on to the IPv4 address that they hold.
	nat64, sixToFour = netip.MustParsePrefix("64:ff9b::/96"), netip.MustParsePrefix("2002::/16")
)

func networks(list string) (parsed []netip.Prefix) {
	for text := range strings.FieldsSeq(list) {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func within(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) })
}

// plainAddress is the form in which networks contain an address.
func plainAddress(address netip.Addr) netip.Addr {
	switch address = address.Unmap().WithZone(""); {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(address.AsSlice()[2:]))
	}
	return address
}

func scopeOf(address netip.Addr) scope {
	switch {
	case address.IsLoopback():
		return loopback
	case !address.IsGlobalUnicast() || within(specialNetworks, address):
		return special
	case address.IsPrivate() || within(privateNetworks, address):
		return private
	}
	return public
}

// internalZones are never delegated in the public DNS, so no stranger can make a name in one.
var internalZones = strings.Fields("internal local home.arpa corp home")

func inZone(host, zone string) bool { return host == zone || strings.HasSuffix(host, "."+zone) }

// checkAddress refuses an address that an allowed host should not have. Whoever wrote the rules chose an
// exact name, but under a wildcard the guest chooses, and may choose one that leads anywhere.
func (c *Client) checkAddress(host string, address netip.Addr) error {
	address = plainAddress(address)
	scope := scopeOf(address)
	exact := slices.ContainsFunc(c.allowed, func(p pattern) bool { return !p.subdomains && p.host == host })
	internal := slices.ContainsFunc(internalZones, func(zone string) bool { return inZone(host, zone) })
	switch {
	case exact && isAddress(host), within(c.networks, address):
		return nil
	case inZone(host, "localhost"):
		if scope == loopback {
			return nil
		}
	case scope == public, scope == private && (exact || internal):
		return nil
	}
	return refuse("%.200q leads to a %s address, %s; if that is meant, add it or its network to %s.allow_networks", host, scope, address, c.rules.Table)
}

// dial checks each address at the moment of connecting to it, so that a name cannot change in between.
func (c *Client) dial(ctx context.Context, network, target string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	var tried atomic.Bool
	dialer := net.Dialer{Timeout: connectTimeout, Resolver: c.resolver, Control: func(_, resolved string, _ syscall.RawConn) error {
		address, err := netip.ParseAddrPort(resolved)
		if err == nil {
			err = c.checkAddress(strings.ToLower(host), address.Addr())
		}
		if err == nil {
			tried.Store(true)
		}
		return err
	}}
	connection, err := dialer.DialContext(ctx, network, target)
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		if tried.Load() { // the error is that of the first address, and another may answer next time
			return nil, fmt.Errorf("%.200s took no connection at an allowed address", target)
		}
		return nil, refusal
	}
	return connection, err
}

func parseNetwork(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return plainAddress(address).Prefix(plainAddress(address).BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf(`%q is not a network; write one like "10.0.0.0/8" or "127.0.0.1"`, text)
	}
	return network, nil
}
