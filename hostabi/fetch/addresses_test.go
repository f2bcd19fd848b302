package fetch

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// These two tests connect to nothing.
func TestScopes(t *testing.T) {
	for want, addresses := range map[scope]string{
		public:   "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107",
		private:  "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1",
		loopback: "127.0.0.1 127.8.8.8 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
		special: `0.0.0.0 0.1.2.3 :: ::7f00:1 169.254.169.254 ::ffff:169.254.0.1 fe80::1%eth0 224.0.0.1 ff02::1 255.255.255.255
			100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd00:ec2::254%eth0`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if got := scopeOf(plainAddress(netip.MustParseAddr(address))); got != want {
				t.Errorf("%s is %s, want %s", address, got, want)
			}
		}
	}
}

func TestWhereANameMayLead(t *testing.T) {
	client := newClient(t, Rules{
		AllowHosts:    []string{"billing.example.com", "*.example.com", "*.svc.cluster.local", "localhost", "127.0.0.1:81"},
		AllowNetworks: []string{"10.9.0.0/16", "127.0.0.9"},
	}, mirror{})
	for host, allowed := range map[string]string{
		"billing.example.com":     "203.0.113.7 10.0.0.1",
		"chosen.example.com":      "203.0.113.7",
		"local.example.com":       "203.0.113.7",
		"pay.a.svc.cluster.local": "203.0.113.7 10.0.0.1",
		"localhost":               "127.0.0.1",
	} {
		for address := range strings.FieldsSeq("203.0.113.7 10.0.0.1 127.0.0.1 169.254.0.1 0.0.0.0 10.9.0.1 127.0.0.9") {
			err := client.checkAddress(host, netip.MustParseAddr(address))
			if want := strings.Contains(allowed+" 10.9.0.1 127.0.0.9", address); want && err != nil || !want && !refused(err) {
				t.Errorf("%s at %s: %v", host, address, err)
			}
		}
	}
}

// resolverOf returns a resolver, with a server of its own, that gives every name these addresses.
func resolverOf(t *testing.T, addresses ...[4]byte) *net.Resolver {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			size, client, err := server.ReadFrom(packet)
			var message dnsmessage.Message
			if err != nil || message.Unpack(packet[:size]) != nil {
				return
			}
			message.Response, message.Authoritative = true, true
			for _, address := range addresses {
				if question := message.Questions[0]; question.Type == dnsmessage.TypeA {
					message.Answers = append(message.Answers, dnsmessage.Resource{
						Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: &dnsmessage.AResource{A: address},
					})
				}
			}
			answer, _ := message.Pack()
			_, _ = server.WriteTo(answer, client)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
}

func TestNameThatLeadsToLoopback(t *testing.T) {
	address, requests := serve(t)
	port := address[strings.LastIndex(address, ":"):]
	get := func(target string, networks ...string) error {
		client := newClient(t, Rules{AllowHosts: []string{address, "*.wild.test" + port, "exact.test" + port}, AllowNetworks: networks}, nil)
		client.resolver = resolverOf(t, [4]byte{127, 0, 0, 1})
		_, err := client.Do(t.Context(), Request{URL: target})
		return err
	}
	chosen := "http://Chosen.wild.test" + port
	if err := get(chosen, "127.0.0.1"); err != nil || requests.Swap(0) != 1 {
		t.Fatalf("with its network allowed: %v", err)
	}
	// The connection that is now idle belongs to other rules.
	for _, target := range []string{chosen, "http://exact.test" + port} {
		if err := get(target); !refused(err) || !strings.Contains(err.Error(), "a loopback address, 127.0.0.1; if that is meant, add") || requests.Load() > 0 {
			t.Errorf("%s: got %v, after %d requests", target, err, requests.Load())
		}
	}
	if err := get(address + "/go?to=" + url.QueryEscape(chosen)); !refused(err) || requests.Load() != 1 {
		t.Errorf("by a redirect: got %v, after %d requests", err, requests.Load())
	}
}

func TestNameWithARefusedAndAnAllowedAddress(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client := newClient(t, Rules{AllowNetworks: []string{"127.0.0.1"}}, nil)
	client.resolver = resolverOf(t, [4]byte{127, 0, 0, 2}, [4]byte{127, 0, 0, 1})
	target := strings.Replace(server.Addr().String(), "127.0.0.1", "two.test", 1)
	connection, err := client.dial(t.Context(), "tcp", target)
	if server.Close(); err != nil {
		t.Fatal(err)
	}
	connection.Close()
	if _, err := client.dial(t.Context(), "tcp", target); err == nil || refused(err) {
		t.Errorf("a server that is down must be worth a retry; got %v", err)
	}
}
