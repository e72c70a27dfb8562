// The core between cocotbext-axi's source and sink. They run on `bus_clock`, which ticks just
// before `aclk`, and only when a beat can pass: each call into Python costs a hundred cycles' time.
module axi_bench #(parameter IN_BITS = 8, OUT_BITS = 8, USER_BITS = 1);
  reg bus_clock  /*verilator public_flat_rd*/ = 0;
  reg reset  /*verilator public_flat_rw*/ = 1;
  reg s_tvalid  /*verilator public_flat_rw*/ = 0;
  reg s_tlast  /*verilator public_flat_rw*/ = 0;
  reg [IN_BITS-1:0] s_tdata  /*verilator public_flat_rw*/ = 0;
  wire s_tready  /*verilator public_flat_rd*/;
  reg m_tready  /*verilator public_flat_rw*/ = 0;
  wire m_tvalid  /*verilator public_flat_rd*/;
  wire m_tlast  /*verilator public_flat_rd*/;
  wire [OUT_BITS-1:0] m_tdata  /*verilator public_flat_rd*/;
  wire [USER_BITS-1:0] m_tuser  /*verilator public_flat_rd*/;
  wire misframed  /*verilator public_flat_rd*/;

  reg aclk = 0, aresetn = 0, s_axis_tvalid = 0, s_axis_tlast = 0, m_axis_tready = 0;
  reg [IN_BITS-1:0] s_axis_tdata = 0;
  `MODULE core (
      .s_axis_tready(s_tready), .m_axis_tvalid(m_tvalid), .m_axis_tlast(m_tlast),
      .m_axis_tdata(m_tdata), .m_axis_tuser(m_tuser), .*
  );

  always begin
    #1 {aclk, bus_clock, aresetn} = {2'b0, !reset};
    {s_axis_tvalid, s_axis_tlast, s_axis_tdata, m_axis_tready} = {s_tvalid, s_tlast, s_tdata, m_tready};
    #1 bus_clock = s_tready || m_tvalid || reset;
    #1 aclk = 1;
  end
endmodule
