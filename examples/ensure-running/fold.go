package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/svckit/svckit/svc"
)

// The most services with the same result that still get a line each.
const (
	maxEqualInstances = 8
	maxEqualServices  = 40
)

// row is one line of a report: a service, or many with the same result.
type row []*svc.Result

// likeness is what the members of a row share.
type likeness struct {
	template string // empty for a service that is no instance
	state    string
	story    string
}

// fold gathers equal results, each row at the place of its first member.
func fold(results []svc.Result) []row {
	groups := map[likeness]*row{}
	groupOf := make([]*row, len(results))
	for i := range results {
		// An id may occur in a message by chance, as "1" does in "exit status 1",
		// so a message counts as equal with or without it.
		literal, general := likenesses(&results[i])
		group := groups[literal]
		if group == nil {
			group = groups[general]
		}
		if group == nil {
			group = new(row)
		}
		*group = append(*group, &results[i])
		groups[literal], groups[general], groupOf[i] = group, group, group
	}
	var rows []row
	for i, group := range groupOf {
		if !group.folds() {
			rows = append(rows, row{&results[i]})
		} else if (*group)[0] == &results[i] {
			rows = append(rows, *group)
		}
	}
	return rows
}

func likenesses(r *svc.Result) (literal, general likeness) {
	template, id, isInstance := strings.Cut(r.Name, "@")
	if !isInstance {
		template, id = "", r.Name
	}
	literal = likeness{template: template, state: stateOf(r)}
	if !eventful(r) {
		return literal, literal
	}
	literal.story = fmt.Sprint(r.Actions, r.Err, r.Skipped, r.Notes, r.PendingRestart)
	literal.story = strings.ReplaceAll(literal.story, r.Name, "\x00")
	general = literal
	general.story = strings.ReplaceAll(general.story, id, "\x00")
	return literal, general
}

func eventful(r *svc.Result) bool {
	return r.Changed() || r.Err != nil || r.Skipped != "" || r.PendingRestart || len(r.Notes) > 0
}

func (r row) folds() bool {
	if strings.Contains(r[0].Name, "@") {
		return len(r) > maxEqualInstances
	}
	return len(r) > maxEqualServices && eventful(r[0])
}

func (r row) label() string {
	if len(r) == 1 {
		return r[0].Name
	}
	if template, _, isInstance := strings.Cut(r[0].Name, "@"); isInstance {
		return fmt.Sprintf("%s@ (%d instances)", template, len(r))
	}
	return fmt.Sprintf("(%d services)", len(r))
}

func (r row) names() []string {
	names := make([]string, len(r))
	for i, result := range r {
		names[i] = result.Name
	}
	return names
}

// some lists the first few names.
func some(names []string) string {
	const few = 5
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

func unfolded(results []svc.Result) []row {
	all := make([]*svc.Result, len(results))
	for i := range results {
		all[i] = &results[i]
	}
	return slices.Collect(slices.Chunk(row(all), 1))
}
