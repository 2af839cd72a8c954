package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// pollTimeout is how long a gateway may take to answer a Poll.
const pollTimeout = 2 * time.Second

// Poll is a question that every gateway answers from its own memory.
type Poll[Question, Answer any] struct {
	node    *Node
	service string
	answer  func(Question) Answer
}

// NewPoll serves this gateway's answers.
func NewPoll[Question, Answer any](n *Node, service string, answer func(Question) Answer) *Poll[Question, Answer] {
	n.Answer(service, func(_ context.Context, request []byte) ([]byte, error) {
		var q Question
		if err := json.Unmarshal(request, &q); err != nil {
			return nil, err
		}
		return json.Marshal(answer(q), jsontext.AllowInvalidUTF8(true))
	})
	return &Poll[Question, Answer]{n, service, answer}
}

// Ask returns the answers by gateway, this one's too. Silent counts those that gave none in time, or are too old to.
func (p *Poll[Question, Answer]) Ask(ctx context.Context, q Question) (answers map[string]Answer, silent int) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	answers = map[string]Answer{p.node.ID(): p.answer(q)}
	request, _ := json.Marshal(q, jsontext.AllowInvalidUTF8(true)) // Without it, every other gateway counts as silent.
	others := p.node.Others()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, gateway := range others {
		asking.Go(func() {
			var answer Answer
			if reply, err := p.node.Ask(ctx, gateway, p.service, request); err == nil && json.Unmarshal(reply, &answer) == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[gateway] = answer
			}
		})
	}
	asking.Wait()
	return answers, len(others) + 1 - len(answers)
}
