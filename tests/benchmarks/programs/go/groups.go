package main

// The commands of the growth benchmark that concern groups. Each returns milliseconds.

import (
	"fmt"
	"log"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitCoordinator has the broker create the offsets topic.
func awaitCoordinator() wire {
	connection := dial()
	for call[*kmsg.FindCoordinatorResponse](connection, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "any"}).ErrorCode != 0 {
	}
	return connection
}

// joinConsumerGroup has the members join a KIP-848 group, and send heartbeats in turn until all are in one epoch and
// own every partition.
func joinConsumerGroup() any {
	connection, members := awaitCoordinator(), make([]*kmsg.ConsumerGroupHeartbeatRequest, *count)
	for number := range members {
		member := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		member.Version, member.Group, member.MemberID = 1, *topic, fmt.Sprint("member-", number)
		member.RebalanceTimeoutMillis, member.SubscribedTopicNames = 300_000, []string{*topic}
		member.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		members[number] = member
	}
	round := func() (isSettled bool) {
		owned, isOneEpoch := 0, true
		for _, member := range members {
			reply := call[*kmsg.ConsumerGroupHeartbeatResponse](connection, member)
			succeed(reply.ErrorCode)
			member.MemberEpoch = reply.MemberEpoch
			if reply.Assignment != nil {
				member.Topics = member.Topics[:0]
				for _, given := range reply.Assignment.Topics {
					member.Topics = append(member.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: given.TopicID, Partitions: given.Partitions})
				}
			}
			for _, own := range member.Topics {
				owned += len(own.Partitions)
			}
			isOneEpoch = isOneEpoch && member.MemberEpoch == members[0].MemberEpoch && len(member.Topics) > 0
		}
		return isOneEpoch && owned == *partitions
	}
	return milliseconds(func() {
		for !round() {
		}
	})
}

// rebalanceClassicGroup times one rebalance: every member, on a connection of its own, joins and gets its assignment.
func rebalanceClassicGroup() any {
	awaitCoordinator()
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{*topic}}).AppendTo(nil)
	protocols := []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}}
	var done sync.WaitGroup
	start := make(chan struct{})
	for range *count {
		connection := dial()
		join := &kmsg.JoinGroupRequest{
			Version: 7, Group: *topic, SessionTimeoutMillis: 300_000, RebalanceTimeoutMillis: 300_000,
			ProtocolType: "consumer", Protocols: protocols,
		}
		// The group waits for all who have been promised an id, so one generation has them all.
		promised := call[*kmsg.JoinGroupResponse](connection, join)
		if join.MemberID = promised.MemberID; promised.ErrorCode != kerr.MemberIDRequired.Code {
			log.Fatal("a first join should be asked to come again, but got the code ", promised.ErrorCode)
		}
		done.Go(func() {
			<-start
			joined := call[*kmsg.JoinGroupResponse](connection, join)
			succeed(joined.ErrorCode)
			request := &kmsg.SyncGroupRequest{Version: 4, Group: *topic, Generation: joined.Generation, MemberID: join.MemberID}
			for _, member := range joined.Members {
				request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: []byte(member.MemberID)})
			}
			if given := call[*kmsg.SyncGroupResponse](connection, request); string(given.MemberAssignment) != join.MemberID {
				log.Fatal("a member got another's assignment, or the code ", given.ErrorCode)
			}
		})
	}
	return milliseconds(func() {
		close(start)
		done.Wait()
	})
}

func commitRequest(group any, topic string) kmsg.Request {
	offsets := []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}
	topics := []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: offsets}}
	return &kmsg.OffsetCommitRequest{Version: 8, Group: fmt.Sprint("group-", group), Generation: -1, Topics: topics}
}

func commitCode(response *kmsg.OffsetCommitResponse) int16 {
	return response.Topics[0].Partitions[0].ErrorCode
}

func commitForGroups() any {
	request := func(number int) kmsg.Request { return commitRequest(number, *topic) }
	return milliseconds(func() { callAll(awaitCoordinator(), *count, request, commitCode) })
}

// deleteBesideGroups times the deletion of a topic that one of the groups has an offset in.
func deleteBesideGroups() any {
	connection := dial()
	return medianMilliseconds(repeats, func(number int) float64 {
		name := fmt.Sprint("doomed-", number)
		create(connection, name)
		succeed(commitCode(call[*kmsg.OffsetCommitResponse](connection, commitRequest(0, name))))
		request := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{name}, TimeoutMillis: 120_000}
		return milliseconds(func() { succeed(call[*kmsg.DeleteTopicsResponse](connection, request).Topics[0].ErrorCode) })
	})
}
