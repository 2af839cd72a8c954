package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/traffic"
)

// A chart is drawn in units of its own, and stretched to fit: a step is stepWidth wide, and the top is at 0.
const stepWidth, chartHeight = 10, 100

type trafficCharts struct {
	traffic.Series
	Spans  []filter
	Charts []chart
	// Rows has the figures of each step with calls, newest first.
	Rows []trafficRow
}

type trafficRow struct {
	traffic.Step
	Start        time.Time
	Median, Slow time.Duration
}

type chart struct {
	Title, Headline string
	// Top and Middle label the scale, and From and Halfway the time.
	Top, Middle, From, Halfway string
	Width                      int
	Layers                     []layer
	// Hints say what a step holds, to a pointer that rests on it.
	Hints []hint
}

// layer is one quantity, as an SVG path. Class gives it its colour, and says whether it is filled.
type layer struct{ Name, Class, Path string }

type hint struct {
	X    int
	Text string
}

// quantity is what a layer measures.
type quantity struct {
	name, class string
	of          func(traffic.Step) float64
}

func chartsOf(series traffic.Series) *trafficCharts {
	shown, total := &trafficCharts{Series: series}, traffic.Step{}
	for i, step := range slices.Backward(series.Steps) {
		if total.Add(step); step.Calls > 0 {
			shown.Rows = append(shown.Rows, trafficRow{step, startOf(series, i), step.Latency(0.5), step.Latency(0.95)})
		}
	}
	latency := "no answers"
	if median := total.Latency(0.5); median > 0 {
		latency = took(median)
	}
	whole := func(n float64) string { return number(int(n)) }
	shown.Charts = []chart{
		plot(series, "Calls", number(total.Calls), whole, bars,
			quantity{"sent", "bars accent", func(s traffic.Step) float64 { return float64(s.Calls - s.Refused) }},
			quantity{"refused or cancelled", "bars quiet", func(s traffic.Step) float64 { return float64(s.Refused) }}),
		plot(series, "Errors", number(total.Failed+total.Errors), whole, bars,
			quantity{"failed", "bars bad", func(s traffic.Step) float64 { return float64(s.Failed) }},
			quantity{"its own errors", "bars warn", func(s traffic.Step) float64 { return float64(s.Errors) }}),
		plot(series, "Latency", latency, func(n float64) string { return took(time.Duration(n)) }, lines,
			quantity{"median", "line accent", func(s traffic.Step) float64 { return float64(s.Latency(0.5)) }},
			quantity{"95th percentile", "line quiet", func(s traffic.Step) float64 { return float64(s.Latency(0.95)) }}),
	}
	return shown
}

func startOf(series traffic.Series, step int) time.Time {
	return series.Start.Add(time.Duration(step) * series.Step).UTC()
}

// drawing turns each quantity's values into a path, and says what value the top of the chart stands for.
type drawing func(values [][]float64) (paths []string, top float64)

func plot(series traffic.Series, title, headline string, words func(float64) string, draw drawing, quantities ...quantity) chart {
	span := series.Step * time.Duration(len(series.Steps))
	drawn := chart{Title: title, Headline: headline, From: roughly(span) + " ago", Halfway: startOf(series, len(series.Steps)/2).Format("Mon 15:04 UTC"), Width: stepWidth * len(series.Steps)}
	values := make([][]float64, len(quantities))
	for i, step := range series.Steps {
		text := startOf(series, i).Format("Jan 2 15:04 UTC")
		for n, q := range quantities {
			values[n], text = append(values[n], q.of(step)), text+"\n"+q.name+": "+words(q.of(step))
		}
		if step.Calls > 0 {
			drawn.Hints = append(drawn.Hints, hint{i * stepWidth, text})
		}
	}
	paths, top := draw(values)
	for n, q := range quantities {
		drawn.Layers = append(drawn.Layers, layer{q.name, q.class, paths[n]})
	}
	if top > 0 {
		drawn.Top, drawn.Middle = words(top), words(top/2)
	}
	return drawn
}

// roundUp returns a round number whose half is whole, or 0 for 0.
func roundUp(n float64) float64 {
	if n == 0 {
		return 0
	}
	unit := 2 * math.Pow(10, math.Floor(math.Log10(max(n/2, 1))))
	return math.Ceil(n/unit) * unit
}

// bars stacks the quantities. One call among thousands is still seen.
func bars(values [][]float64) (paths []string, top float64) {
	for i := range values[0] {
		sum := 0.0
		for _, quantity := range values {
			sum += quantity[i]
		}
		top = max(top, roundUp(sum))
	}
	stacked := make([]float64, len(values[0]))
	for _, quantity := range values {
		var path strings.Builder
		for i, n := range quantity {
			if n > 0 {
				height := max(n/top*chartHeight, 1.5)
				fmt.Fprintf(&path, "M%d %.1fv%.1fh%dv%.1fz", i*stepWidth+1, chartHeight-stacked[i], -height, stepWidth-2, height)
				stacked[i] += height
			}
		}
		paths = append(paths, path.String())
	}
	return paths, top
}

// lines leaves a gap where nothing was measured, and a dash between two gaps.
func lines(values [][]float64) (paths []string, top float64) {
	top = roundUp(slices.Max(slices.Concat(values...)))
	for _, quantity := range values {
		var path strings.Builder
		for i, n := range quantity {
			switch x, y := i*stepWidth+stepWidth/2, chartHeight*(1-n/top); {
			case n == 0:
			case i == 0 || quantity[i-1] == 0:
				fmt.Fprintf(&path, "M%d %.1fh-4h8h-4", x, y)
			default:
				fmt.Fprintf(&path, "L%d %.1f", x, y)
			}
		}
		paths = append(paths, path.String())
	}
	return paths, top
}
