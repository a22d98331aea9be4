//go:build cgo && linux && !verbsvm

package sdk_test

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/tools/cudaemu"
)

// placeless lists the conformance tests that move bytes, and need neither atomics nor a flush.
var placeless = []func(*testing.T){
	TestReadsAndWritesOfAnySizeMoveExactlyTheirBytes,
	TestNilFromAWriteMeansThatTheBytesAreThere,
	TestConcurrentTransfersKeepTheirOwnBytes,
	TestPagesLandWhereTheListSays,
	TestABadTransferNeverStarts,
	TestATargetThatOnlySleepsIsServed,
	TestManySmallTransfersThatWaitTogetherEachMoveTheirOwnBytes,

	TestATransferReportsTheCRCOfItsLocalBuffer,
	TestTheCRCOfPagesCoversThemInListOrder,
	TestAFlippedByteIsErrChecksum,
	TestANoticeNeverOvertakesItsBytes,
	TestWaitCountsTheWritesOfOneValueFromEveryPeer,
	TestAQueueCompletesEachOperationOnce,
	TestReadPartsIsOneOperationOverManyWindowsAndRegions,
	TestWritePartsNotifiesEachWindowOnceWhenAllHaveLanded,

	TestMessagesOfAnySizeTellTheirSenderTagAndLength,
	TestEmptyAndNilPayloadsCompleteOnce,
	TestATruncatedMessageTellsItsLengthAndTheNextArrives,
	TestAReceiveFromAnyPeerNamesTheSender,

	TestATokenTravelsAsBytesOrTextAndOpensItsRange,
	TestAWrongKeyRangeOrRightTouchesNothing,
	TestDetachLetsTransfersUnderWayFinishBeforeTheOwnerIsTold,
	TestReadersThatComeAndGoNeverOutliveARevocation,
	TestNothingLandsAfterRevokeReturns,

	TestACancelledTransferLetsGoOfItsMemory,
	TestAWriteAfterACancelledOneIsNeverOvertaken,
	TestASmallWriteThatIsGivenUpNeverLandsOnALaterLargeOne,
	TestPartsThatAreInterruptedEndOnceAndLeaveNothingBehind,
	TestASmallMessageDoesNotOvertakeALargeOneWhoseReceiveIsCancelled,
	TestTheReceivesThatSucceedGetMessagesInOrderWhicheverAreCancelled,
	TestReceiveIntoACancelledSendsSpanDoesNotTearTheMessage,

	TestClosingALocalRegionMidTransferFreesItSafely,
	TestClosingATargetRegionMidTransferFreesItSafely,
	TestClosingARegionWithdrawsItsUnreadMessage,
	TestShutdownLetsAPeersReadsAndWritesFinish,
	TestShutdownWaitsForWorkUnderWayAndRefusesMore,
	TestClosingTwiceWithWorkPendingAndThePeerGoneFailsEachWaiterOnce,
}

// TestGPUConformance runs each of those in every way, with WEFT_TEST_FULL=1 or on a real GPU. Otherwise
// the tests and the fabrics take the ways in turn.
func TestGPUConformance(t *testing.T) {
	for turn, test := range placeless {
		run := func(t *testing.T, choose func() way) {
			app := useGPU(t)
			prepareTrial = func(c *trial) { c.way, c.gpu = choose(), &gpuTrial{trial: c, app: app, flushes: wantsDirect()} }
			defer func() { prepareTrial = nil }()
			test(t)
		}
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), ".Test")
		t.Run(name, func(t *testing.T) {
			if !scaled(false, false, true) && !cudaemu.Real() {
				run(t, func() way {
					turn++
					t.Log(gpuWays[turn%len(gpuWays)].label())
					return gpuWays[turn%len(gpuWays)]
				})
				return
			}
			for _, w := range gpuWays {
				t.Run(w.label(), func(t *testing.T) { run(t, func() way { return w }) })
			}
		})
	}
}
