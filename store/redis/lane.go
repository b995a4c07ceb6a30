package redis

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/retrywise-go/retrywise/pace"
)

// Closure returns the lane's record, or "" if it has none.
func (s *Store) Closure(ctx context.Context, lane string) (string, error) {
	record, err := ask(ctx, s, func() (string, error) { return s.client.Get(ctx, s.keys.lane(lane).key("closure")).Result() })
	if errors.Is(err, goredis.Nil) {
		return "", nil
	}
	return record, err
}

// SwapClosure replaces the lane's record with next if it equals old, and reports whether it did.
func (s *Store) SwapClosure(ctx context.Context, lane, old, next string, keep time.Duration) (bool, error) {
	return s.run(ctx, laneScript, s.keys.lane(lane), "swap", old, next, keep.Microseconds()).bool()
}

// Pace applies d to the lane's shared buckets and hold, as [pace.Pacer] describes.
func (s *Store) Pace(ctx context.Context, lane string, d pace.Draw) (pace.Delay, error) {
	var hold, wait int64
	err := s.run(ctx, laneScript, s.keys.lane(lane), "pace", d.Hold.Microseconds(),
		d.Requests.Cost.Microseconds(), d.Requests.Slack.Microseconds(),
		d.Tokens.Cost.Microseconds(), d.Tokens.Slack.Microseconds(), d.Force).scan(&hold, &wait)
	return pace.Delay{Hold: time.Duration(hold) * time.Microsecond, Wait: time.Duration(wait) * time.Microsecond}, err
}

// Enter takes or renews one of the lane's places in flight, as [pace.Gate] describes.
func (s *Store) Enter(ctx context.Context, lane string, p pace.Place) (bool, error) {
	return s.run(ctx, laneScript, s.keys.lane(lane), "enter", p.ID, p.Process, p.Limit, p.Life.Microseconds(), p.Patience.Microseconds()).bool()
}

// Leave frees a place in flight.
func (s *Store) Leave(ctx context.Context, lane, id string) error {
	return s.run(ctx, laneScript, s.keys.lane(lane), "leave", id).err
}
