//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/stepfn"
)

func (a access) is(action, folder string) bool {
	return a.action == action && strings.Contains(a.resource, folder)
}

// harmlessFaults leave a job's result as it is: a worker dies before it has changed anything, or a step that has
// ended is run again.
var harmlessFaults = workerFaults{
	kill: func(call invocation, a access) bool {
		return call.isUnit() && call.Unit.Number == 0 && call.try == 1 && a.is("s3:GetObject", "/units.jsonl")
	},
	loseReply: func(call invocation) bool { return call.try == 1 },
}

// The steps build on each other, since starting a state machine and its workers takes longer than a job.
func TestRemoteJobs(t *testing.T) {
	s := newJobStack(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"compact", s.testCompact},
		{"rewrite", s.testRewrite},
		{"erase", s.testErase},
		{"verify", s.testVerify},
		{"a unit that keeps failing", s.testFailingUnit},
		{"killed workers", s.testKilledWorkers},
		{"beside compact and ingest", s.testBesideLocalCommands},
		{"interrupt and wait", s.testInterrupt},
		{"verify a damaged file", s.testVerifyDamage},
		{"jobs", s.testJobs},
		{"histories", s.testHistories},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *jobStack) testCompact(t *testing.T) {
	_, counts := s.sameAsLocal(t, "compact")
	s.started("compact succeeded")
	if files := s.dataFiles(t); len(files) != jobDays || counts.killed == 0 || counts.lostReplies == 0 {
		t.Errorf("after %+v the files are %q, want kills, lost replies and one file a day", counts, files)
	}
}

func (s *jobStack) testRewrite(t *testing.T) {
	tokens := func() int { return strings.Count(fmt.Sprint(find(t, s.url)), private+"token") }
	before := tokens()
	s.sameAsLocal(t, "compact", "--rewrite", "--yes")
	s.started("rewrite succeeded")
	if after := tokens(); before == 0 || after != 0 {
		t.Errorf("the excluded attribute was in %d rows, and is in %d", before, after)
	}
}

func (s *jobStack) testErase(t *testing.T) {
	receipt, _ := s.sameAsLocal(t, "erase", "--where", "UserID="+erasedUser, "--failures", s.failureURL, "--yes")
	s.started("erase succeeded")
	if rows := fmt.Sprint(receipt["rows"]); rows != fmt.Sprint(4*jobDays) {
		t.Errorf("%s rows are erased, want %d", rows, 4*jobDays)
	}
	if strings.Contains(strings.Join(everyVersion(t, s.bucket), "\n"), erasedUser) {
		t.Error("a version in the bucket still holds the erased value")
	}
}

func (s *jobStack) testVerify(t *testing.T) {
	report, _ := s.sameAsLocal(t, "verify")
	s.started("verify succeeded")
	if rows := fmt.Sprint(report["rows"]); rows != fmt.Sprint(8*jobDays) {
		t.Errorf("%s rows are verified, want %d", rows, 8*jobDays)
	}
}

func (s *jobStack) testFailingUnit(t *testing.T) {
	s.ingestInBoth(t, 2)
	day := yesterday.Format(time.DateOnly)
	deny := func(call invocation, a access) bool { return call.isUnit() && a.is("s3:PutObject", "/data/dt="+day) }
	end, counts := s.remotely(t, 1, workerFaults{deny: deny}, "compact")
	s.started("compact failed")
	for _, want := range []string{"of " + day, "failed every try", "AccessDenied"} {
		if !strings.Contains(end.stderr, want) {
			t.Errorf("the error lacks %q", want)
		}
	}
	left := s.unmergedFiles(t)
	if len(left) != 1 || !strings.Contains(end.stderr, left[0]) || counts.denied != 4 {
		t.Errorf("%d tries leave %q unmerged, want 4, and only the file that the error names", counts.denied, left)
	}
	s.expectRowsOfCopy(t)

	end, _ = s.remotely(t, 0, workerFaults{}, "compact")
	s.started("compact succeeded")
	merges := decode[struct{ Merges []struct{ Dt string } }](t, []byte(end.stdout)).Merges
	if len(merges) != 1 || merges[0].Dt != day {
		t.Errorf("the next job merges %v, want only %s", merges, day)
	}
}

// Each unit's worker dies at another step of replacing its files.
func (s *jobStack) testKilledWorkers(t *testing.T) {
	s.ingestInBoth(t, 3)
	steps := [jobDays][2]string{
		{"s3:PutObject", "/data/"}, {"s3:PutObject", "/ledger/"}, {"s3:DeleteObject", "/data/"},
		{"s3:PutObject", "/receipts/"},
	}
	var struck sync.Map
	kill := func(call invocation, a access) bool {
		if !call.isUnit() || call.try > 1 {
			return false
		}
		step := steps[call.Unit.Number%len(steps)]
		if !a.is(step[0], step[1]) {
			return false
		}
		struck.Store(step, true)
		return true
	}
	s.remotely(t, 0, workerFaults{kill: kill}, "compact")
	s.started("compact succeeded")
	for _, step := range steps {
		if _, killed := struck.Load(step); !killed {
			t.Errorf("no worker was killed at %v", step)
		}
	}
	s.expectCompacted(t)
}

func (s *jobStack) expectCompacted(t *testing.T) {
	t.Helper()
	s.expectRowsOfCopy(t)
	report := decode[struct{ Rows int }](t, ttlarchive(t, "verify", "--json", "--archive", s.url))
	if rows := len(find(t, s.url)); report.Rows != rows {
		t.Errorf("the archive stores %d rows, want each of %d once", report.Rows, rows)
	}
	if left := s.unmergedFiles(t); len(left) > 0 {
		t.Errorf("%q are not merged", left)
	}
}

// The local commands run while a worker is about to store its first merged file, and each unit runs twice at once.
func (s *jobStack) testBesideLocalCommands(t *testing.T) {
	s.ingestInBoth(t, 4)
	late := sessions(t, 5)
	ingest(t, s.copyURL, late)
	waiting := []*exec.Cmd{s.command(t, "ingest", late, "--stack", s.name), s.command(t, "compact", "--stack", s.name)}
	var once sync.Once
	meanwhile := func(_ invocation, a access) {
		if a.is("s3:PutObject", "/data/") {
			once.Do(func() {
				for _, cmd := range waiting {
					if text, err := cmd.CombinedOutput(); err != nil {
						t.Errorf("%s: %v\n%s", cmd, err, text)
					}
				}
			})
		}
	}
	_, counts := s.remotely(t, 0, workerFaults{before: meanwhile, twice: invocation.isUnit}, "compact")
	s.started("compact succeeded")
	once.Do(func() { t.Error("the local commands have not run") })
	if counts.doubled == 0 {
		t.Error("no unit has run twice")
	}
	s.expectRowsOfCopy(t)
	ttlarchive(t, "compact", "--archive", s.url) // The job and the local run can each have stored a row.
	s.expectCompacted(t)
}

// The workers stand still until the command has ended, so the job can only finish without it.
func (s *jobStack) testInterrupt(t *testing.T) {
	working, begin := context.WithTimeout(t.Context(), startTimeout)
	defer begin()
	interrupted, resume := context.WithCancel(t.Context())
	defer resume()
	s.machine.workers.inject(workerFaults{before: func(call invocation, _ access) {
		if call.isUnit() {
			begin()
			<-interrupted.Done()
		}
	}})
	var stderr bytes.Buffer
	cmd := s.command(t, "verify", "--stack", s.name, "--remote")
	cmd.Stderr = &stderr
	check(t, cmd.Start())
	<-working.Done()
	check(t, cmd.Process.Signal(os.Interrupt))
	err := cmd.Wait()
	resume()
	s.started("verify succeeded")
	advice := regexp.MustCompile(`To wait for it: ttlarchive (.+)`).FindStringSubmatch(stderr.String())
	if err == nil || advice == nil {
		t.Fatalf("the interrupted command ends with %v, and says: %s", err, &stderr)
	}
	got := output(t, s.command(t, strings.Fields(strings.ReplaceAll(advice[1], "'", ""))...))
	if want := ttlarchive(t, "verify", "--stack", s.name); len(want) == 0 || !bytes.Equal(got, want) {
		t.Errorf("%s prints %q, and a local run %q", advice[1], got, want)
	}
}

func (s *jobStack) testVerifyDamage(t *testing.T) {
	damaged := s.dataFiles(t)[0]
	_, err := moto(t).s3.PutObject(t.Context(),
		&s3.PutObjectInput{Bucket: &s.bucket, Key: &damaged, Body: strings.NewReader(private + "damage")})
	check(t, err)
	end, _ := s.remotely(t, 1, workerFaults{}, "verify")
	s.started("verify succeeded") // It has read everything, and the finding is its result.
	local := s.run(t, "verify", "--json", "--stack", s.name)
	if local.code != 1 || end.stdout != local.stdout || !strings.Contains(end.stdout, damaged) {
		t.Errorf("locally, the exit code is %d and the report %s, want the same, with %s",
			local.code, local.stdout, damaged)
	}
}

func (s *jobStack) testJobs(t *testing.T) {
	var listed []string
	for _, job := range decodeAll[stepfn.Job](t, output(t, s.command(t, "jobs", "--json", "--stack", s.name))) {
		verb, _, _ := strings.Cut(job.Name, "-")
		listed = append(listed, verb+" "+job.Status)
	}
	if !slices.Equal(listed, s.jobs) {
		t.Errorf("jobs lists %q, want %q", listed, s.jobs)
	}
}

func (s *jobStack) testHistories(t *testing.T) {
	remembered := s.machine.remembered(t)
	for _, want := range []string{"ExecutionSucceeded", "MapRunStarted", "plan.json", `"unit"`, "the step failed"} {
		if !strings.Contains(remembered, want) {
			t.Errorf("the histories lack %s, so they are not whole", want)
		}
	}
	// The cause of a failure must stay out too, since it can quote an item.
	for _, secret := range []string{private, "UserID", "AccessDenied", ".parquet"} {
		if at := strings.Index(remembered, secret); at >= 0 {
			t.Errorf("an execution holds %.200s", remembered[at:])
		}
	}
}
