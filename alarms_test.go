package ttlarchive_test

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"go.yaml.in/yaml/v3"

	"ttlarchive/internal/aws/alarm"
)

// metricsOf has each fault, and the metrics that its alarm watches under Monitoring=full.
var metricsOf = map[alarm.Fault][]alarm.Metric{
	alarm.NeedsAttention: {alarm.Errors},
	alarm.MaintainerSilent: {
		ofStack("MaintainerRuns", types.StatisticSum), alarm.Invocations,
	},
	alarm.FallingBehind:   {alarm.IteratorAge},
	alarm.ArchiverFailing: {alarm.Errors, alarm.Throttles},
	alarm.StreamUnread: {
		ofMapping("PolledEventCount", types.StatisticSampleCount), alarm.Invocations,
	},
	alarm.RecordsDropped:     {ofMapping("DroppedEventCount", types.StatisticSum)},
	alarm.FailureWriteFailed: {alarm.DeliveryFailures},
	alarm.Quarantine: {
		ofStack("Quarantined", types.StatisticSum), ofStack("QuarantineObjects", types.StatisticMaximum),
	},
	alarm.ReplayStuck: {ofStack("StuckObjects", types.StatisticMaximum)},
	alarm.SkippingEverything: {
		ofStack("Archived", types.StatisticSum), ofStack("SkippedFiltered", types.StatisticSum),
	},
	alarm.MaintainerFailing: {alarm.Errors},
	alarm.StreamBroken:      {ofStack("StreamBroken", types.StatisticMaximum)},
	alarm.GlobalTable:       {ofStack("GlobalTable", types.StatisticMaximum)},
	alarm.Backlog:           {ofStack("Backlog", types.StatisticMaximum)},
	alarm.DamagedFiles:      {ofStack("DamagedFiles", types.StatisticMaximum)},
	alarm.ManyDaysDeleted:   {ofStack("ExpiredDays", types.StatisticMaximum)},
	alarm.MissingFiles:      {ofStack("MissingFiles", types.StatisticMaximum)},
	alarm.AuditShort:        {ofStack("AuditShortfall", types.StatisticMaximum)},
}

func ofMapping(name string, statistic types.Statistic) alarm.Metric {
	return alarm.Metric{Namespace: "AWS/Lambda", Name: name, Dimension: "EventSourceMappingUUID", Statistic: statistic}
}

// ofStack names a metric that the stack's own functions publish.
func ofStack(name string, statistic types.Statistic) alarm.Metric {
	return alarm.Metric{Namespace: "TtlArchiver", Name: name, Dimension: "Stack", Statistic: statistic}
}

type templateMetric struct {
	Namespace  string `yaml:"Namespace"`
	MetricName string `yaml:"MetricName"`
	Dimensions []struct {
		Name string `yaml:"Name"`
	} `yaml:"Dimensions"`
}

func (m templateMetric) with(statistic types.Statistic) alarm.Metric {
	return alarm.Metric{
		Namespace: m.Namespace, Name: m.MetricName, Dimension: m.Dimensions[0].Name, Statistic: statistic,
	}
}

// templateAlarm has one metric, or several and an expression.
type templateAlarm struct {
	Metric    templateMetric  `yaml:",inline"`
	Statistic types.Statistic `yaml:"Statistic"`
	Period    int             `yaml:"Period"`
	Metrics   []struct {
		MetricStat *struct {
			Metric yaml.Node       `yaml:"Metric"`
			Stat   types.Statistic `yaml:"Stat"`
			Period int             `yaml:"Period"`
		} `yaml:"MetricStat"`
	} `yaml:"Metrics"`

	Description string                   `yaml:"AlarmDescription"`
	Operator    types.ComparisonOperator `yaml:"ComparisonOperator"`
	Threshold   float64                  `yaml:"Threshold"`
	Datapoints  int                      `yaml:"DatapointsToAlarm"`
	Periods     int                      `yaml:"EvaluationPeriods"`
}

// watches returns the alarm's metrics under Monitoring=full, and its rule.
func (a templateAlarm) watches(t *testing.T) (metrics []alarm.Metric, _ alarm.Rule) {
	if a.Metrics == nil {
		metrics = append(metrics, a.Metric.with(a.Statistic))
	}
	for _, query := range a.Metrics {
		stat := query.MetricStat
		if stat == nil {
			continue
		}
		node := &stat.Metric
		if node.Tag == "!If" {
			node = node.Content[1]
		}
		metrics = append(metrics, decodeNode[templateMetric](t, node).with(stat.Stat))
		a.Period = cmp.Or(a.Period, stat.Period)
		if stat.Period != a.Period {
			t.Errorf("the metrics have periods of %d and %d seconds", a.Period, stat.Period)
		}
	}
	below := a.Operator == types.ComparisonOperatorLessThanThreshold
	if !below && a.Operator != types.ComparisonOperatorGreaterThanOrEqualToThreshold {
		t.Errorf("no rule compares as %s does", a.Operator)
	}
	return metrics, alarm.Rule{
		Threshold: a.Threshold, Below: below,
		Breaches: cmp.Or(a.Datapoints, a.Periods), Periods: a.Periods, Period: time.Duration(a.Period) * time.Second,
	}
}

func decodeNode[Value templateAlarm | templateMetric](t *testing.T, node *yaml.Node) (value Value) {
	t.Helper()
	if err := node.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestAlarmsAreThoseOfTheTable(t *testing.T) {
	var template struct {
		Resources map[string]struct {
			Type       string    `yaml:"Type"`
			Properties yaml.Node `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	readTemplate(t, &template)
	var names []string
	for id, resource := range template.Resources {
		if resource.Type == "AWS::CloudWatch::Alarm" {
			names = append(names, strings.TrimSuffix(id, "Alarm"))
		}
	}
	requireEachFault(t, "the template's alarms", names)

	for fault, watched := range metricsOf {
		t.Run(fault.Name, func(t *testing.T) {
			properties := template.Resources[fault.Name+"Alarm"].Properties
			deployed := decodeNode[templateAlarm](t, &properties)
			if metrics, rule := deployed.watches(t); !slices.Equal(metrics, watched) || rule != fault.Rule {
				t.Errorf("the alarm watches %v by %+v, want %v by %+v", metrics, rule, watched, fault.Rule)
			}
			if advice, linked := strings.CutSuffix(deployed.Description, " See "+fault.Link()); !linked ||
				!strings.Contains(advice, ". ") {
				t.Errorf("the description is %q, want the meaning, the next step and the link", deployed.Description)
			}
		})
	}
}

func TestEveryFaultHasARunbookSection(t *testing.T) {
	runbook, err := os.ReadFile("docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	var sections []string
	// Headings of several words are procedures that the alarms share.
	for _, heading := range regexp.MustCompile(`(?m)^## (\w+)$`).FindAllStringSubmatch(string(runbook), -1) {
		sections = append(sections, heading[1])
	}
	requireEachFault(t, "the runbook's sections", sections)
}

func requireEachFault(t *testing.T, what string, names []string) {
	t.Helper()
	var want []string
	for fault := range metricsOf {
		want = append(want, fault.Name)
	}
	slices.Sort(want)
	slices.Sort(names)
	if !slices.Equal(names, want) {
		t.Fatalf("%s are %q, want %q", what, names, want)
	}
}
