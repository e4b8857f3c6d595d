//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sfn"

	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/stepfn/stepfntest"
	"ttlarchive/internal/store"
)

// expect runs the program, which must end with this code, print these patterns, and leave moto as it found it.
func (r *smokeRun) expect(t *testing.T, code int, patterns ...string) {
	t.Helper()
	before := inventory(t)
	r.expectOutput(t, code, patterns...)
	if after := inventory(t); !slices.Equal(after, before) {
		t.Errorf("the account had %q, and now has %q", before, after)
	}
}

func (r *smokeRun) expectOutput(t *testing.T, code int, patterns ...string) {
	t.Helper()
	if got := r.run(t); got != code {
		t.Errorf("the exit code is %d, want %d:\n%s", got, code, &r.stderr)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(r.stderr.String()) {
			t.Errorf("the output does not match %s:\n%s", pattern, &r.stderr)
		}
	}
}

func TestSmokeStartsOnlyWhenItShould(t *testing.T) {
	newSmokeRun(t, "y").expect(t, 1, "in the account 123456789012, Region us-east-1", "The second Region is us-west-2",
		`roughly \$0.94 in all. Type yes`, "the answer was not yes. Nothing was created")
	newSmokeRun(t, "yes", "athen").expect(t, 2, `there is no check "athen". Choose from athena, `)
	newSmokeRun(t, "yes", "-wait", "200h").expect(t, 2, "at most 144h")
	newSmokeRun(t, "yes", "-second-region", region).expect(t, 1, "needs two Regions")

	r := newSmokeRun(t, "yes")
	r.cmd.Stdin = strings.NewReader("yes\n")
	r.expect(t, 1, "needs a terminal")

	r = newSmokeRun(t, "yes")
	r.cmd.Env = append(r.cmd.Env, "AWS_REGION=", "AWS_DEFAULT_REGION=")
	r.expect(t, 1, "no Region is set")

	r = newSmokeRun(t, "y")
	r.cmd.Env = append(r.cmd.Env, "AWS_REGION=", "AWS_DEFAULT_REGION=eu-west-1")
	r.expect(t, 1, "Region eu-west-1")

	r = newSmokeRun(t, "yes")
	r.buildError = "no space left on device"
	r.expect(t, 1, r.buildError, "Nothing was created")
}

func TestSmokeBucketKey(t *testing.T) {
	moto(t).createBucket(t, "ttlarchive-smoke-"+bucketName()) // It is not the run's, despite its name.
	newSmokeRun(t, "yes", "bucket-key").expect(t, 0, "find reads 200 rows", "bucket-key: confirmed", "is removed")

	r := newSmokeRun(t, "yes", "bucket-key")
	r.noBucketKey = true
	r.expect(t, 1, "bucket-key: contradicted: .* is not encrypted with a Bucket Key")
}

func TestSmokeAthena(t *testing.T) {
	engine := trino(t)
	r := newSmokeRun(t, "yes", "athena")
	r.serveAthena(t, func(database, sql string) (result, error) { return engine.run(t.Context(), database, sql) })
	r.expect(t, 0, "in both kinds of file: the 210 expected rows", "athena: confirmed")

	r = newSmokeRun(t, "yes", "athena")
	r.serveAthena(t, func(database, sql string) (result, error) {
		if !strings.HasSuffix(sql, "FROM deletions WHERE true") {
			return result{}, nil
		}
		return engine.run(t.Context(), database, strings.Replace(sql, ", large,", ", -large,", 1))
	})
	r.expect(t, 1, "each deletion once: large is ", "a long key: 0 rows, not 1", "athena: contradicted")
}

// No stand-in has Lake Formation. So Trino answers, and the test hides tables once the bucket is registered.
func TestSmokeLakeFormation(t *testing.T) {
	engine := trino(t)
	hiding := func(tables ...string) *smokeRun {
		r := newSmokeRun(t, "yes", "lake-formation")
		var registered atomic.Bool
		r.operations["CreateStack"] = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if strings.Contains(formOf(request).Get("TemplateBody"), "AWS::LakeFormation::Resource") {
				registered.Store(true)
			}
			r.toMoto.ServeHTTP(w, request)
		})
		r.serveAthena(t, func(database, sql string) (result, error) {
			isAsked := func(table string) bool { return strings.Contains(sql, " FROM "+table+" ") }
			if registered.Load() && slices.ContainsFunc(tables, isAsked) {
				return result{}, nil
			}
			return engine.run(t.Context(), database, sql)
		})
		return r
	}
	hiding("deletions_iceberg").expect(t, 0, "the view has the 20 expected rows", "lake-formation: confirmed")
	hiding().expect(t, 1, "lake-formation: contradicted: Athena reads the Iceberg table")
	hiding("deletions_iceberg", "deletions").expect(t, 1, "lake-formation: not settled: .* even the view")
}

// moto never expires an item.
func TestSmokeGivesUpOnTTL(t *testing.T) {
	newSmokeRun(t, "yes", "-wait", "1ms", "audit").expect(t, 1, "audit: not settled: .* 200 are left")
}

func TestSmokeCleansUpAfterASignal(t *testing.T) {
	t.Run("Ctrl-C, and again during the clean-up", func(t *testing.T) {
		r := newSmokeRun(t, "yes")
		interrupt := func() { _ = r.cmd.Process.Signal(os.Interrupt) } // If it fails, so does the test.
		r.afterDeploy = interrupt
		r.routes.HandleFunc("DELETE /", func(w http.ResponseWriter, request *http.Request) {
			interrupt()
			r.toMoto.ServeHTTP(w, request)
		})
		r.expect(t, 130, "global-table: not settled: the run was interrupted")
		if strings.Contains(r.stderr.String(), "== bucket-key") {
			t.Error("another check started")
		}
	})
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String()+", with nobody to read the output", func(t *testing.T) {
			r := newSmokeRun(t, "yes")
			r.cmd.Stderr = nil
			stderr, err := r.cmd.StderrPipe()
			check(t, err)
			r.afterDeploy = func() {
				check(t, stderr.Close())
				check(t, r.cmd.Process.Signal(signal))
			}
			r.expect(t, 130)
		})
	}
}

func TestSmokeNamesWhatItCannotRemove(t *testing.T) {
	before := inventory(t)
	r := newSmokeRun(t, "yes", "bucket-key")
	r.routes.HandleFunc("DELETE /{bucket}", func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.PathValue("bucket"), "-bucket-key") {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		r.toMoto.ServeHTTP(w, request)
	})
	r.expectOutput(t, 1, "bucket-key: confirmed",
		`Delete them yourself:\n  the AWS::S3::Bucket \S+-bucket-key in us-east-1: .*AccessDenied`)
	if after := inventory(t); len(after) != len(before)+1 {
		t.Errorf("the account had %q, and now has %q, want one bucket more", before, after)
	}
}

func TestSmokeFixturesPassCfnLint(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(checkout, "release", "smoke", "fixtures", "*.yaml"))
	check(t, err)
	const lint = "import sys, cfnlint.runner; sys.exit(cfnlint.runner.main())"
	output(t, python(t, append([]string{"-c", lint}, files...)...))
}

// failFirstDeploy makes the first deploy fail at the mapping, and leave these resources. moto rolls nothing back, so
// the front gives the stack's status and its event.
func (r *smokeRun) failFirstDeploy(t *testing.T, resources string) {
	t.Helper()
	var failed string // The name of the stack, until it is deployed again.
	deploy := r.deploy
	r.deploy = func(name string, parameters map[string]string) string {
		if failed != "" {
			failed = ""
			return deploy(name, parameters)
		}
		failed = name
		createStack(t, region, name, "Resources: "+resources)
		return "Failed to create the stack"
	}
	r.operations["DescribeStackEvents"] = always(`<Response><DescribeStackEventsResult><StackEvents><member>
		<LogicalResourceId>ArchiverMapping</LogicalResourceId><ResourceStatus>CREATE_FAILED</ResourceStatus>
		<ResourceStatusReason>Stream not found</ResourceStatusReason>
		</member></StackEvents></DescribeStackEventsResult></Response>`)
	r.operations["DescribeStacks"] = r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
		if formOf(request).Get("StackName") != failed {
			r.toMoto.ServeHTTP(w, request)
			return
		}
		reply := httptest.NewRecorder()
		r.toMoto.ServeHTTP(reply, request)
		w.WriteHeader(reply.Code)
		fmt.Fprint(w, strings.ReplaceAll(reply.Body.String(), "CREATE_COMPLETE", "ROLLBACK_COMPLETE"))
	})
}

func TestSmokeRollback(t *testing.T) {
	r := newSmokeRun(t, "yes", "rollback")
	r.failFirstDeploy(t, "{}")
	r.expect(t, 0, "ArchiverMapping could not be created", "the second deploy is complete", "rollback: confirmed")

	r = newSmokeRun(t, "yes", "rollback")
	r.failFirstDeploy(t, `{ArchiveBucket: {Type: "AWS::S3::Bucket", DeletionPolicy: Retain}}`)
	r.expect(t, 1, `rollback: contradicted: the rollback ended in ROLLBACK_COMPLETE, and kept \[ArchiveBucket\]`)
}

// serveJobs runs the stack's jobs on the fake of Step Functions, and calls beforeUnit with each job's number, from 1.
// Neither the fake nor moto has child executions. So a job that has begun a unit lists one, with the job's own status.
func (r *smokeRun) serveJobs(t *testing.T, beforeUnit func(ctx context.Context, job int) error) {
	t.Helper()
	var fake *stepfntest.Fake
	var haveUnits sync.Map // by the job's name
	r.afterDeploy = func() {
		stored, err := store.Open(r.stacks[0].url, func() (*s3.Client, error) { return moto(t).s3, nil })
		check(t, err)
		fake = stepfntest.New(t, stored)
		fake.UseGlue(moto(t).glue())
		fake.BeforeStep(func(ctx context.Context, request stepfn.Request) error {
			if request.Step != stepfn.StepUnit {
				return nil
			}
			jobs, err := fake.ListExecutions(ctx, &sfn.ListExecutionsInput{})
			if err != nil {
				return err
			}
			haveUnits.Store(*jobs.Executions[0].Name, true) // The newest comes first.
			return beforeUnit(ctx, len(jobs.Executions))
		})
	}
	server := httptest.NewServer(r.inTest(t, func(w http.ResponseWriter, request *http.Request) {
		input := decode[struct{ ExecutionArn, MapRunArn string }](t, peek(request))
		switch {
		case strings.HasSuffix(request.Header.Get("X-Amz-Target"), ".ListMapRuns"):
			fmt.Fprintf(w, `{"mapRuns":[{"mapRunArn":%q}]}`, input.ExecutionArn)
		case input.MapRunArn != "":
			job, err := fake.DescribeExecution(t.Context(), &sfn.DescribeExecutionInput{ExecutionArn: &input.MapRunArn})
			check(t, err)
			if _, hasUnit := haveUnits.Load(*job.Name); hasUnit {
				fmt.Fprintf(w, `{"executions":[{"status":%q}]}`, job.Status)
			}
		default:
			fake.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	r.cmd.Env = append(r.cmd.Env, "AWS_ENDPOINT_URL_SFN="+server.URL)
}

func TestSmokeJobs(t *testing.T) {
	r := newSmokeRun(t, "yes", "jobs")
	r.serveJobs(t, func(ctx context.Context, job int) error {
		if job == 4 { // The check throttles the worker, and stops this one.
			<-ctx.Done()
		}
		return ctx.Err()
	})
	r.expect(t, 0, "rows in 30 files", `after jobs --stop, the units are map\[ABORTED:1\]`, "jobs: confirmed")

	r = newSmokeRun(t, "yes", "jobs")
	r.serveJobs(t, func(context.Context, int) error { return errors.New("AccessDenied") })
	r.expect(t, 1, "jobs: contradicted: compact --remote failed, and its job is FAILED")
}
