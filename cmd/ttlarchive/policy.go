package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	json "github.com/go-json-experiment/json/v1"
	"github.com/spf13/cobra"

	"ttlarchive/internal/check/policy"
)

func (a *app) policy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy RESOURCE --account ID",
		Short: "Print the policy that another account's bucket, table, stream or key needs",
		Long: `Print the resource policy that lets a stack use something in another account.
Its owner applies the policy before the stack is deployed. Nothing is sent to AWS.

RESOURCE is s3://bucket/prefix, or the ARN of a table, of its stream, of a Kinesis
data stream or of a KMS key.`,
		Example: `  ttlarchive policy s3://data-lake/archives/orders/ --account 123456789012
  ttlarchive policy arn:aws:dynamodb:us-east-1:444455556666:table/Orders --account 123456789012 --operators`,
		Args: func(_ *cobra.Command, names []string) error {
			if len(names) != 1 {
				return errors.New("name one resource: s3://bucket/prefix, or an ARN")
			}
			return nil
		},
	}
	var request policy.Request
	cmd.Flags().StringVar(&request.Account, "account", "", "the `id` of the account that the stack is deployed in")
	cmd.Flags().BoolVar(&request.Operators, "operators", false,
		"for a table, also allow reading and writing items, as check, restore, backfill and import do")
	cmd.Flags().BoolVar(&request.Reader, "reader", false,
		"for a table, also allow reading items by key, as serve --table and ReaderTable=on do")

	cmd.RunE = verb(func(_ context.Context, names []string) error {
		request.Resource = names[0]
		request.Region = cmp.Or(a.region, os.Getenv("AWS_REGION"))
		document, advice, err := policy.For(request)
		if err != nil {
			return usagef("%w", err)
		}
		text, err := json.MarshalIndent(document, "", "  ")
		if err != nil {
			return err
		}
		a.Sayf("%s. That command replaces the whole policy, so keep the statements that are there", advice)
		return a.Println(text)
	})
	return cmd
}
