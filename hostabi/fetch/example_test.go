package fetch_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/pluglane/pluglane/hostabi/fetch"
	"github.com/pluglane/pluglane/plugs"
)

func ExampleClient() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, "signed in: ", request.Header.Get("Authorization") == "Bearer secret")
	}))
	defer server.Close()

	client, err := fetch.NewClient(fetch.Rules{
		Table:         "module.enrich",
		AllowHosts:    []string{server.URL},
		SecretHeaders: map[string]map[string]string{server.URL: {"Authorization": "Bearer secret"}},
		Size:          plugs.MiB,
		Timeout:       time.Minute,
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	response, err := client.Do(context.Background(), fetch.Request{URL: server.URL})
	fmt.Println(response.Status, string(response.Body), err)
	_, err = client.Do(context.Background(), fetch.Request{URL: "https://other.test"})
	fmt.Println(err)
	// Output:
	// 200 signed in: true <nil>
	// the request to "https://other.test" is not allowed; add it to module.enrich.allow_hosts
}
