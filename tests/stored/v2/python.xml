<workflow id="python" strict="true" dialect="python">
  <input name="parcels" type="list" of="string"/>
  <task type="set_var" id="set_total">
    <var name="total">{{ 0 }}</var>
  </task>
  <task type="set_var" id="set_parcel_first">
    <var name="_parcel_at">{{ 0 }}</var>
  </task>
  <task type="while" id="for_parcel" test="_parcel_at &lt; parcels | length" max="100000000">
    <task type="set_var" id="set_parcel">
      <var name="parcel">{{ parcels[_parcel_at] }}</var>
      <var name="_parcel_at">{{ _parcel_at + 1 }}</var>
    </task>
    <task type="call" id="weigh" handler="weigh" into="_weigh">
      <param name="parcel">{{ parcel }}</param>
    </task>
    <task type="call" id="rate" handler="rate" into="_rate">
      <param name="parcel">{{ parcel }}</param>
    </task>
    <task type="set_var" id="set_total_2">
      <var name="total">{{ total + _weigh * _rate }}</var>
    </task>
  </task>
  <task type="return" id="return">
    <value>{{ total }}</value>
  </task>
</workflow>
