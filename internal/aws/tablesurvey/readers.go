package tablesurvey

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// Readers returns the Lambda functions that read a stream. Other kinds of reader cannot be listed.
func Readers(ctx context.Context, config aws.Config, streamARN string) (functions []string, _ error) {
	input := &lambda.ListEventSourceMappingsInput{EventSourceArn: &streamARN}
	pages := lambda.NewListEventSourceMappingsPaginator(lambda.NewFromConfig(config), input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, mapping := range page.EventSourceMappings {
			if aws.ToString(mapping.State) != "Disabled" {
				_, name, _ := strings.Cut(aws.ToString(mapping.FunctionArn), ":function:")
				functions = append(functions, name)
			}
		}
	}
	return functions, nil
}

// IsArchiver goes by the name, which CloudFormation makes of a function's stack and its logical id.
func IsArchiver(function string) bool { return strings.Contains(function, "-ArchiverFunction-") }
