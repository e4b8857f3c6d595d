package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"ttlarchive/internal/load/replay/replaytest"
	"ttlarchive/internal/store/storetest"
)

// reset ends the connection with a TCP reset.
func reset(w http.ResponseWriter, _ *http.Request) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}

func TestBatchIsAcknowledgedOnlyIfS3HasIt(t *testing.T) {
	for name, test := range map[string]struct {
		fault   http.HandlerFunc
		retried bool
	}{
		"500":          {storetest.Refuse(500, "InternalError"), true},
		"503":          {storetest.Refuse(503, "SlowDown"), true},
		"409":          {storetest.Refuse(409, "ConditionalRequestConflict"), true},
		"reset":        {reset, true},
		"stall":        {storetest.Stall, true},
		"AccessDenied": {storetest.Refuse(403, "AccessDenied"), false},
	} {
		for _, lasting := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " lasting ", lasting), func(t *testing.T) {
				t.Parallel()
				faults := int32(1)
				timeout := 4 * time.Second
				want := 0
				if lasting {
					faults = 99
					timeout = replyMargin + 300*time.Millisecond
				} else if test.retried {
					want = 1
				}
				server, _ := storetest.FaultyS3(t, http.MethodPut, faults, test.fault)
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				f := start(append(server.Env, "ARCHIVE_URL=s3://archive")...)
				_, _, err := f.invoke(ctx, t, replaytest.Event(replaytest.Marked()[0]))
				if got := countObjects(t, server.Store); got != want || (err == nil) != (want == 1) {
					t.Errorf("got %v with %d objects stored, want %d, and an error only if none is", err, got, want)
				}
				if err != nil && !strings.Contains(err.Error(), "s3://archive/data/") {
					t.Errorf("%v does not name the object", err)
				}
				replaytest.CheckPrivate(t, f.logs.String())
			})
		}
	}
}

func TestPreconditionFailedMeansDone(t *testing.T) {
	server, puts := storetest.FaultyS3(t, http.MethodPut, 99, storetest.Refuse(412, "PreconditionFailed"))
	_, line, err := start(append(server.Env, "ARCHIVE_URL=s3://archive")...).invoke(t.Context(), t, sample(t, "ttl"))
	if err != nil || line.Archived != 3 || puts.Load() != 1 {
		t.Errorf("got %v and %+v after %d requests, want success after one", err, line, puts.Load())
	}
}

func TestItemsStayPrivate(t *testing.T) {
	stored := new(storetest.Memory)
	down := storetest.Hooked{
		Store: stored,
		Before: func(op storetest.Op, key string) error {
			return fmt.Errorf("%s %s: %w", op, key, storetest.ErrStaged)
		},
	}
	for _, setting := range []string{
		"PARTITION_KEY=", "PARTITION_KEY=id", "COLUMNS_SPEC=value:boolean", "EXCLUDE_ATTRIBUTES=value", "SKIP=value=7*",
	} {
		f := start("ARCHIVE_URL=replaced", setting)
		if f.broken != nil {
			t.Fatal(f.broken)
		}
		for _, input := range replaytest.MarkedInputs() {
			f.archive = stored
			reply, _, err := f.invoke(t.Context(), t, input)
			replaytest.CheckPrivate(t, fmt.Sprint(string(reply), err, f.logs))
			f.archive = down
			reply, _, err = f.invoke(t.Context(), t, input)
			replaytest.CheckPrivate(t, fmt.Sprint(string(reply), err, f.logs))
		}
	}
	replaytest.CheckPrivate(t, "", stored)
	if countObjects(t, stored) == 0 {
		t.Error("nothing was stored")
	}
}
