// Feeds the core from a file and records what it gives, stalling both ends at random.
// The clock and the stalls live here because each call into Python costs a hundred cycles' time.
module stream_bench #(
    parameter IN_BITS = 8, OUT_BITS = 8, PROBES = 1, PROBE_BITS = 8, RECORD_BITS = 8,
    parameter CORE_PS = 2, SDRAM_PS = 7620, FLASH_OFFSET = 0, FLASH_BYTES = 1
);
  // Set by the cocotb test. `stall` is in 256ths; `patience` is in cycles without any beat.
  reg start  /*verilator public_flat_rw*/ = 0;
  reg [31:0] seed  /*verilator public_flat_rw*/ = 1;
  reg [7:0] stall  /*verilator public_flat_rw*/ = 0;
  reg [31:0] patience  /*verilator public_flat_rw*/ = 0;
  reg [31:0] wanted  /*verilator public_flat_rw*/ = 0;
  reg finished  /*verilator public_flat_rd*/ = 0;

  reg clk = 0, i_valid = 0, o_ready = 0;
  reg [IN_BITS-1:0] i_payload = 0, word;
  wire i_ready, o_valid;
  wire [OUT_BITS-1:0] o_payload;
  wire [PROBES-1:0] probe_taken;
  wire [PROBES*PROBE_BITS-1:0] probe_words;
  reg [47:0] cycle = 0;
  reg [31:0] quiet = 0, received = 0, noise = 0;
  reg rst = 1;
  integer stimulus, record;

`ifdef SDRAM
  wire requests__valid, requests__ready, answered;
  wire [88:0] requests__payload;
  wire [65:0] answer;
  memory_bench #(.SDRAM_PS(SDRAM_PS), .CONTENTS("memory.hex")) memory (.*);
`endif
`ifdef FLASH
  wire selected, flash_clock, to_flash, from_flash, settled, loaded;
  flash #(FLASH_OFFSET, FLASH_BYTES) store (!selected, flash_clock, to_flash, from_flash);
`else
  wire settled = 1, loaded = 1;
`endif

  lutloom_core core (
`ifdef FLASH
      .memory__flash__selected(selected), .memory__flash__clock(flash_clock),
      .memory__flash__to_flash(to_flash), .memory__flash__from_flash(from_flash),
      .memory__running(!rst), .memory__settled(settled), .memory__loaded(loaded),
`endif
`ifdef SDRAM
      .memory__requests__valid(requests__valid), .memory__requests__ready(requests__ready),
      .memory__requests__payload(requests__payload),
      .memory__answered(answered), .memory__answer(answer),
`endif
      .clk, .rst, .probe_taken, .probe_words,
      .i__valid(i_valid), .i__ready(i_ready), .i__payload(i_payload),
      .o__valid(o_valid), .o__ready(o_ready), .o__payload(o_payload)
  );

  always #(CORE_PS / 2) clk = ~clk;

  // A line is the stream's number, the cycle and the word. The output, then the input, come last.
  task note(input [15:0] stream, input [RECORD_BITS-1:0] payload);
    $fwrite(record, "%h%h%h\n", stream, cycle, payload);
    quiet <= 0;
  endtask

  always @(posedge clk) if (start && !finished) begin
    cycle <= cycle + 1;
    quiet <= quiet + settled;
    rst <= cycle < 7;
    noise <= cycle == 0 ? seed : noise * 1664525 + 1013904223;
    if (cycle == 0) begin
      stimulus = $fopen("stimulus.hex", "r");
      record = $fopen("record.hex", "w");
    end
    if (cycle >= 12 && loaded) begin
      for (integer n = 0; n < PROBES; n++)
        if (probe_taken[n]) note(n, probe_words[n*PROBE_BITS+:PROBE_BITS]);
      if (o_valid && o_ready) begin
        note(PROBES, o_payload);
        received <= received + 1;
      end
      if (i_valid && i_ready) note(PROBES + 1, 0);
      if (!i_valid || i_ready) begin
        i_valid <= 0;
        i_payload <= {(IN_BITS + 31) / 32{noise}};
        if (noise[31:24] >= stall) begin
          if ($fscanf(stimulus, "%h", word) == 1) begin
            i_valid <= 1;
            i_payload <= word;
          end
        end
      end
      // Long pauses as well as short ones, so that every buffer gets to fill.
      o_ready <= noise[23:16] >= stall && (stall == 0 || cycle[11:10] != 2'b01);
    end
    if (received == wanted || quiet > patience) begin
      $fclose(record);
      finished <= 1;
    end
  end
endmodule
