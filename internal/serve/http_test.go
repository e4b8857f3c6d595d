package serve_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/serve"
)

const token = "0123456789abcdef"

func serverOf(t *testing.T) *serve.Server {
	h := handlerOf(t, filled(t, orders, expired(1, "a")), serve.Options{})
	return serve.NewServer(h, token, func(err error) { t.Errorf("logged: %v", err) })
}

func requestOf(path, operation string, body io.Reader) *http.Request {
	request := httptest.NewRequest(http.MethodPost, path, body)
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	return request
}

func post(server *serve.Server, path string, body io.Reader) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, requestOf(path, "GetItem", body))
	return reply
}

func TestOnlyTheTokenGetsIn(t *testing.T) {
	server := serverOf(t)
	for path, want := range map[string]int{
		"/" + token: 200, "/" + token + "/": 200,
		"/": 403, "/" + token[1:]: 403, "/" + token + "0": 403, "/?" + token: 403, serve.HealthPath: 403,
	} {
		reply := post(server, path, strings.NewReader(get(1)))
		if reply.Code != want || strings.Contains(reply.Body.String(), "ann") != (want == 200) {
			t.Errorf("%s: got %d %s, want %d", path, reply.Code, reply.Body, want)
		}
		if reply.Header().Get("X-Amz-Crc32") != fmt.Sprint(crc32.ChecksumIEEE(reply.Body.Bytes())) {
			t.Errorf("%s: the checksum is wrong", path)
		}
	}
}

func TestOnlyLoopbackAddressesAreTaken(t *testing.T) {
	for text, want := range map[string]bool{
		"127.0.0.1:0": true, "localhost:8000": true, "[::1]:8000": true,
		":8000": false, "0.0.0.0:8000": false, "[::]:8000": false, "192.0.2.1:80": false, "127.0.0.1": false,
		"localhost.example:80": false,
	} {
		if _, err := serve.ParseAddress(text); (err == nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestRequestsPastTheLimitsAreRefused(t *testing.T) {
	archivetest.Simulate(t, func(t *testing.T) {
		server := serverOf(t)
		padded := get(1) + strings.Repeat(" ", serve.MaxRequestBytes-len(get(1)))
		for body, want := range map[string]int{padded: 200, padded + " ": 413} {
			if reply := post(server, "/"+token, strings.NewReader(body)); reply.Code != want {
				t.Errorf("%d bytes: got %d, want %d", len(body), reply.Code, want)
			}
		}

		stalled, release := io.Pipe()
		var busy sync.WaitGroup
		for range serve.MaxConcurrent {
			busy.Go(func() { post(server, "/"+token, stalled) })
		}
		synctest.Wait()
		reply := post(server, "/"+token, strings.NewReader(get(1)))
		if !strings.Contains(reply.Body.String(), "#Thrott") {
			t.Errorf("one request too many got %s", reply.Body)
		}
		archivetest.Must(t, release.Close())
		busy.Wait()
		if reply := post(server, "/"+token, strings.NewReader(get(1))); reply.Code != http.StatusOK {
			t.Errorf("a later request got %s", reply.Body)
		}
	})
}

// slowClient takes no reply until it is released.
type slowClient struct {
	*httptest.ResponseRecorder
	held     *atomic.Int32
	released chan struct{}
}

func (c slowClient) Write(reply []byte) (int, error) {
	c.held.Add(1)
	<-c.released
	return c.ResponseRecorder.Write(reply)
}

func TestFewLargeRequestsAreAtWorkAtOnce(t *testing.T) {
	var keys []string
	for sk := range 100 {
		keys = append(keys, key(sk))
	}
	for _, test := range []struct {
		operation, request string
		atOnce             int32
	}{
		{"GetItem", get(1), serve.MaxConcurrent},
		{"GetItem", get(1) + strings.Repeat(" ", serve.MaxRequestBytes-len(get(1))), 4},
		{"Query", query(""), 16},
		{"BatchGetItem", batch(keys[:2]...), 32},
		{"BatchGetItem", batch(keys...), 2},
	} {
		archivetest.Simulate(t, func(t *testing.T) {
			server := serverOf(t)
			held := new(atomic.Int32)
			released := make(chan struct{})
			var clients sync.WaitGroup
			for range serve.MaxConcurrent {
				clients.Go(func() {
					client := slowClient{httptest.NewRecorder(), held, released}
					server.ServeHTTP(client, requestOf("/"+token, test.operation, strings.NewReader(test.request)))
					if client.Code != http.StatusOK {
						t.Errorf("%s got %s", test.operation, client.Body)
					}
				})
			}
			time.Sleep(time.Second)
			if held.Load() != test.atOnce {
				t.Errorf("%.80s: %d replies are held, want %d", test.request, held.Load(), test.atOnce)
			}
			close(released)
			clients.Wait()
		})
	}
}

func TestRequestAtWorkIsAnsweredAfterTheStop(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	archivetest.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := serverOf(t)
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(ctx, listener) }()

	conn, err := net.Dial("tcp", listener.Addr().String())
	archivetest.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /%s HTTP/1.1\r\nHost: localhost\r\nX-Amz-Target: DynamoDB_20120810.GetItem\r\n"+
		"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", token, len(get(1)))
	_, err = conn.Read(make([]byte, 1)) // the handler is waiting for the body
	archivetest.Must(t, err)
	stop()
	fmt.Fprint(conn, get(1))
	reply, err := io.ReadAll(conn)
	if err != nil || !strings.Contains(string(reply), order(1, "a")) {
		t.Errorf("got %s, %v", reply, err)
	}
	archivetest.Must(t, <-ended)
}
