//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"time"

	"ttlarchive/internal/stream/generate"
)

func startSuite(ctx context.Context, s *session) error {
	const records = 10
	bootstrap, err := s.build(ctx, "archiver")
	if err != nil {
		return err
	}
	python, err := s.pythonPeer()
	if err != nil {
		return err
	}
	events, err := generate.Events(generate.Options{Records: records, Span: time.Minute})
	if err != nil {
		return err
	}
	event := slices.Collect(events)[0]

	s.row("function", "process start to first reply")
	for i, command := range [][]string{{bootstrap}, python} {
		times := make([]time.Duration, s.scaled(9))
		for n := range times {
			bucket := new(putBucket)
			s3 := httptest.NewServer(bucket)
			times[n], err = firstReply(ctx, command, s3.URL, event)
			s3.Close()
			if err := errors.Join(err, bucket.check(records)); err != nil {
				return err
			}
		}
		slices.Sort(times)
		s.row([]string{archiverName, pythonName}[i], milliseconds(times[len(times)/2]))
	}
	return nil
}

// firstReply times one invocation. The emulator starts the function only then.
func firstReply(ctx context.Context, command []string, s3 string, event []byte) (time.Duration, error) {
	var addresses [2]string
	var listeners [2]net.Listener
	for i := range addresses {
		var err error
		listeners[i], err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		addresses[i] = listeners[i].Addr().String()
	}
	if err := errors.Join(listeners[0].Close(), listeners[1].Close()); err != nil {
		return 0, err
	}
	emulator := exec.CommandContext(ctx, "aws-lambda-rie",
		append([]string{"--runtime-interface-emulator-address", addresses[0], "--runtime-api-address", addresses[1]},
			command...)...)
	emulator.Env = append(confinedTo(s3), functionSettings...)
	if err := emulator.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = emulator.Process.Signal(os.Interrupt) // It ends the function too.
		_ = emulator.Wait()
	}()

	for range 100 {
		time.Sleep(50 * time.Millisecond)
		start := time.Now()
		reply, err := http.Post("http://"+addresses[0]+"/2015-03-31/functions/function/invocations", "application/json",
			bytes.NewReader(event))
		if err == nil {
			_, err = io.Copy(io.Discard, reply.Body)
			return time.Since(start), errors.Join(err, reply.Body.Close())
		}
	}
	return 0, fmt.Errorf("the emulator did not listen on %s", addresses[0])
}
