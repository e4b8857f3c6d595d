package policy

import (
	"regexp"
	"testing"
)

// AWS wants each Sid of a policy to be unique, and of letters and digits.
func TestStatementsCanBeAppendedToOnePolicy(t *testing.T) {
	const table = "arn:aws:dynamodb:us-east-1:444455556666:table/Orders"
	for _, requests := range [][]Request{
		{
			{Resource: "s3://lake"}, {Resource: "s3://lake/a/b"}, {Resource: "s3://lake/ab"},
			{Resource: "s3://lake/a-b/"}, {Resource: "s3://lake/A/B"},
		},
		{{Resource: table}, {Resource: table, Reader: true}, {Resource: table, Operators: true}},
	} {
		taken := map[string]bool{}
		for _, account := range []string{"111111111111", "222222222222"} {
			for _, request := range requests {
				request.Account = account
				printed, _, err := For(request)
				if err != nil {
					t.Fatal(err)
				}
				for _, statement := range printed.Statement {
					if taken[statement.Sid] || !regexp.MustCompile(`^[A-Za-z0-9]+$`).MatchString(statement.Sid) {
						t.Errorf("%+v: the Sid %s cannot be appended", request, statement.Sid)
					}
					taken[statement.Sid] = true
				}
			}
		}
	}
}
