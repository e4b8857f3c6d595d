package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/athena"
	"github.com/aws/aws-sdk-go-v2/service/athena/types"
)

var athenaCheck = check{
	name:    "athena",
	claim:   "Athena reads every column type, long keys and both kinds of file, in the table, the view and Iceberg.",
	creates: "a product stack with its table, and 13 small queries",
	minutes: 15,
	cents:   5,
	run:     checkAthena,
}

// A question is a query, and the samples whose rows it must return.
type question struct {
	about, table, where string
	want                []sample
}

func checkAthena(ctx context.Context, s *session) error {
	st, err := s.deploy(ctx, s.config.Region, "Columns="+sampleColumns, "Iceberg=on")
	if err != nil {
		return err
	}
	samples := makeSamples(200, time.Now())
	// The merged file has field ids, and the archiver's has none. Ten deletions are in both.
	merged, fresh := samples[:100], samples[90:]
	if err := storeMergedAndFresh(ctx, s, st, merged, fresh); err != nil {
		return err
	}

	const raw, view, iceberg = "deletions_raw", "deletions", "deletions_iceberg"
	questions := []question{
		{"every column, in both kinds of file", raw, "true", slices.Concat(merged, fresh)},
		{"every column, and each deletion once", view, "true", samples},
		{"every column", iceberg, "true", merged},
	}
	// These are the least and the greatest keys of each file, where a shortened bound could hide a row.
	for _, i := range []int{0, 99, 90, 199} {
		questions = append(questions, question{"a long key", view, samples[i].whereKey(), samples[i : i+1]})
	}
	for _, i := range []int{0, 99} {
		questions = append(questions, question{"a long key", iceberg, samples[i].whereKey(), samples[i : i+1]})
	}
	questions = append(questions,
		question{"a longer string", raw, samples[199].whereNote(), samples[199:]},
		question{"a longer string", iceberg, samples[99].whereNote(), samples[99:100]},
		question{"a time in both kinds of file", raw, samples[95].whereTime(), []sample{samples[95], samples[95]}},
		question{"a time", iceberg, samples[95].whereTime(), samples[95:96]},
	)

	var wrong []string
	for _, q := range questions {
		err := q.ask(ctx, st)
		switch verdictOf(err) {
		case confirmed:
			saw("%s, %s: the %d expected rows", q.table, q.about, len(q.want))
		case contradicted:
			saw("%s, %s: %v", q.table, q.about, err)
			wrong = append(wrong, q.table+", "+q.about)
		case notSettled:
			return errors.Join(err, wrongAnswers(wrong))
		}
	}
	return wrongAnswers(wrong)
}

func wrongAnswers(wrong []string) error {
	if len(wrong) == 0 {
		return nil
	}
	return contradiction("Athena's answer is wrong for: " + strings.Join(slices.Compact(wrong), "; "))
}

func storeMergedAndFresh(ctx context.Context, s *session, st *stack, merged, fresh []sample) error {
	if err := st.invokeArchiver(ctx, eventOf(merged)); err != nil {
		return err
	}
	if _, err := s.command(ctx, st, nil, "compact"); err != nil {
		return err
	}
	if err := st.invokeArchiver(ctx, eventOf(fresh)); err != nil {
		return err
	}
	files, err := st.listObjects(ctx, st.bucket("ArchiveUrl"), "data/")
	if err != nil {
		return err
	}
	if len(files) != 2 || !strings.Contains(files[0], "/g000000-") || strings.Contains(files[1], "/g000000-") {
		return fmt.Errorf("the archive should have a new file and a merged one, but has %q", files)
	}
	return nil
}

func (q question) ask(ctx context.Context, st *stack) error {
	got, err := query(ctx, st, fmt.Sprintf("SELECT %s FROM %s WHERE %s", sampleSelectList, q.table, q.where))
	if err != nil {
		return err
	}
	if len(got) != len(q.want) {
		return contradictionf("%d rows, not %d", len(got), len(q.want))
	}
	var want [][]string
	for _, sample := range q.want {
		want = append(want, sample.cells())
	}
	slices.SortFunc(got, slices.Compare)
	slices.SortFunc(want, slices.Compare)
	for i := range want {
		for column, cell := range want[i] {
			if got[i][column] != cell {
				return contradictionf("%s is %.80q, not %.80q", sampleExpressions[column], got[i][column], cell)
			}
		}
	}
	return nil
}

// query returns a query's rows, with NULL as an empty cell. If Athena refuses the query, that is a contradiction.
func query(ctx context.Context, st *stack, sql string) ([][]string, error) {
	client := athena.NewFromConfig(st.config)
	started, err := client.StartQueryExecution(ctx, &athena.StartQueryExecutionInput{
		QueryString:           &sql,
		WorkGroup:             new(st.outputs["WorkGroup"]),
		QueryExecutionContext: &types.QueryExecutionContext{Database: new(st.outputs["Database"])},
	})
	if err != nil {
		return nil, err
	}
	id := started.QueryExecutionId
	var status *types.QueryExecutionStatus
	err = waitFor(ctx, "the query "+*id, 10*time.Minute, func() (bool, error) {
		reply, err := client.GetQueryExecution(ctx, &athena.GetQueryExecutionInput{QueryExecutionId: id})
		if err != nil {
			return false, err
		}
		status = reply.QueryExecution.Status
		return status.State != types.QueryExecutionStateQueued && status.State != types.QueryExecutionStateRunning, nil
	})
	if err != nil {
		return nil, err
	}
	if status.State != types.QueryExecutionStateSucceeded {
		cause := fmt.Sprintf("the query is %s: %s", status.State, aws.ToString(status.StateChangeReason))
		retryable := status.AthenaError != nil && status.AthenaError.Retryable
		if status.State == types.QueryExecutionStateCancelled || retryable {
			return nil, errors.New(cause)
		}
		return nil, contradiction(cause)
	}

	var rows [][]string
	pages := athena.NewGetQueryResultsPaginator(client, &athena.GetQueryResultsInput{QueryExecutionId: id})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range page.ResultSet.Rows {
			var cells []string
			for _, datum := range r.Data {
				cells = append(cells, aws.ToString(datum.VarCharValue))
			}
			rows = append(rows, cells)
		}
	}
	// The first row names the columns.
	return rows[min(1, len(rows)):], nil
}
