package serve

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
)

const (
	// MaxRequestBytes is the size of the largest request.
	MaxRequestBytes = 1 << 20
	// MaxConcurrent is how many requests are worked on at once, if there is room for them: see roomFor.
	// Another waits for turnTimeout, and is then throttled.
	MaxConcurrent = 64
	// HealthPath is the one path that needs no token. It tells only that the server is up.
	HealthPath = "/health"

	turnTimeout    = 5 * time.Second
	requestTimeout = 30 * time.Second
	// drainTimeout is how long the requests at work have once the server is told to stop.
	drainTimeout = 2 * time.Second
)

var tokenPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{16,256}$`)

// CheckToken refuses a token that is easily guessed, or that a client might spell differently in a URL.
func CheckToken(token string) error {
	if !tokenPattern.MatchString(token) {
		return errors.New("it must be 16 to 256 letters, digits, - or _, such as openssl rand -hex 16 prints")
	}
	return nil
}

// ParseAddress reads a loopback address with its port. It looks no name up, since a name could lead anywhere.
func ParseAddress(text string) (netip.AddrPort, error) {
	if port, isLocalhost := strings.CutPrefix(text, "localhost:"); isLocalhost {
		text = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil || !address.Addr().IsLoopback() {
		return address, fmt.Errorf("%q is not a loopback address with a port, such as 127.0.0.1:8000 or [::1]:8000: "+
			"only programs on this machine may connect", text)
	}
	return address, nil
}

// Server speaks DynamoDB's JSON protocol over HTTP, to whoever knows its token.
type Server struct {
	handler *Handler
	path    []byte
	turns   *semaphore.Weighted
	room    *semaphore.Weighted
	report  func(error)
}

// NewServer returns a server whose endpoint has the token as its path. It reports the failures that are its own.
func NewServer(handler *Handler, token string, report func(error)) *Server {
	return &Server{
		handler: handler,
		path:    []byte("/" + token),
		turns:   semaphore.NewWeighted(MaxConcurrent),
		room:    semaphore.NewWeighted(roomBytes),
		report:  report,
	}
}

// Serve answers until ctx ends. It then lets the requests at work finish, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:                      s,
		ReadHeaderTimeout:            turnTimeout,
		ReadTimeout:                  requestTimeout,
		WriteTimeout:                 2 * requestTimeout,
		IdleTimeout:                  5 * time.Minute,
		MaxHeaderBytes:               64 << 10,
		DisableGeneralOptionsHandler: true,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == HealthPath && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		fmt.Fprintln(w, "ok")
		return
	case subtle.ConstantTimeCompare([]byte(strings.TrimSuffix(r.URL.Path, "/")), s.path) != 1:
		fail(w, errNoToken)
		return
	}
	operation, isDynamoDB := strings.CutPrefix(r.Header.Get("X-Amz-Target"), "DynamoDB_20120810.")
	if !isDynamoDB || r.Method != http.MethodPost {
		fail(w, refusal("UnknownOperationException", "Send a POST with X-Amz-Target: DynamoDB_20120810.OPERATION"))
		return
	}
	if !take(r.Context(), s.turns, 1) {
		fail(w, errBusy)
		return
	}
	defer s.turns.Release(1)
	request, failure := readRequest(w, r)
	if failure != nil {
		fail(w, failure)
		return
	}
	room := roomFor(operation, request)
	if !take(r.Context(), s.room, room) {
		fail(w, errBusy)
		return
	}
	defer s.room.Release(room) // only once the reply is sent
	s.answer(w, r, operation, request)
}

var (
	errNoToken = &Error{"AccessDeniedException", "Use the URL that ttlarchive serve printed", http.StatusForbidden}
	errBusy    = refusal("ThrottlingException", "Too many requests are at work: try again")
)

// take reports whether a share of a limit came free in time.
func take(ctx context.Context, limit *semaphore.Weighted, share int64) bool {
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	return limit.Acquire(ctx, share) == nil
}

func readRequest(w http.ResponseWriter, r *http.Request) ([]byte, *Error) {
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		message := fmt.Sprintf("The request is larger than %d bytes", MaxRequestBytes)
		return nil, &Error{"ValidationException", message, http.StatusRequestEntityTooLarge}
	}
	if err != nil {
		return nil, refusal("SerializationException", "The request was cut short")
	}
	return request, nil
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, operation string, request []byte) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	response, failure := s.handler.Handle(ctx, operation, request)
	if failure == nil {
		send(w, http.StatusOK, response)
		return
	}
	if failure.Status >= http.StatusInternalServerError && r.Context().Err() == nil {
		s.report(fmt.Errorf("%s failed: %s", operation, failure.Message))
	}
	fail(w, failure)
}

func fail(w http.ResponseWriter, failure *Error) {
	members := map[string]string{
		"__type":  "com.amazonaws.dynamodb.v20120810#" + failure.Code,
		"message": failure.Message,
	}
	body, _ := json.Marshal(members, jsontext.AllowInvalidUTF8(true)) // strings always can be
	send(w, failure.Status, body)
}

func send(w http.ResponseWriter, status int, body []byte) {
	header := w.Header()
	header.Set("Content-Type", "application/x-amz-json-1.0")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE(body)), 10))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}
